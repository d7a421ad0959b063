import pytest

from seqrec_jobs.reading import plays, text
from tests.jobs.reading.samples import read, save


@pytest.fixture
def load(tmp_path):
    """Save the content as a file and read its plays."""

    def load(content, name="plays.csv", **settings):
        return read(save(tmp_path / name, content), **settings)

    return load


@pytest.fixture
def small_blocks(monkeypatch):
    """Make a few rows span many blocks and chunks."""
    monkeypatch.setattr(text, "BLOCK_CHARS", 150)
    monkeypatch.setattr(plays, "CHUNK_ROWS", 4)
