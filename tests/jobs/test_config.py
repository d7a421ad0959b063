import pytest

from seqrec_jobs.config.loading import load_config
from seqrec_jobs.reading.mapping import own_names
from seqrec_model.errors import SeqrecError

TOML = """# Café
[input]
format = "spotify"
path = "My Logs"
columns.played_at = "Start Time"
[model]
hidden_size = 8
"""
SAME = {
    "plain": TOML.encode(),
    "notepad": TOML.replace("\n", "\r\n").encode("utf-8-sig"),
    "powershell": TOML.encode("utf-16"),
    "old-mac-line-ends": TOML.replace("\n", "\r").encode(),
    "letter-case": TOML.replace("[input]", "[Input]").replace("spotify", "Spotify").encode(),
    "hyphens": TOML.replace("hidden_size", "Hidden-Size").encode(),
    "number-as-text": TOML.replace("8", '"8"').encode(),
}


@pytest.fixture
def settings(tmp_path):
    def settings(content, *overrides):
        (tmp_path / "seqrec.toml").write_bytes(content)
        return load_config(tmp_path, overrides=overrides).settings

    return settings


@pytest.mark.parametrize("form", SAME)
def test_every_form_gives_the_same_settings(settings, form):
    read = settings(SAME[form])
    assert (read.input.format, read.input.path, read.model.hidden_size) == ("spotify", "My Logs", 8)
    assert read.input.columns == {"played_at": "Start Time"}


def test_an_override_wins_whatever_its_letter_case(settings):
    read = settings(SAME["hyphens"], "MODEL.hidden_size=16", "model.cell=GRU")
    assert (read.model.hidden_size, read.model.cell) == (16, "gru")


def test_an_override_replaces_a_column_in_another_spelling(settings):
    read = settings(SAME["plain"], "input.columns.Played_At=ts")
    assert own_names(read.input) == {"played_at": "ts"}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"[model]\ncell = gru", r"not valid TOML.*line 2.*'cell = gru'"),
        (b"[model]\nlayer = 1", "Unknown setting model.layer. Did you mean model.layers"),
        (b"[model]\nlayers = 1\nLayers = 2", "layers is given twice"),
        (b"[model]\nlayers = 0", "Setting model.layers: .* 1"),
        (b"[input.columns]\nts = 'played_at'", "columns.ts is not one of our columns"),
        (b"[input.events]\nheart = 'fond'", "events.heart must be one of play"),
        (b"[input]\nencoding = 'hex'", "'hex' is not an encoding"),
        (TOML.encode("cp1252"), "Save it as UTF-8"),
        (b"a = " + b"[" * 9000, "nested too deeply"),
        (b"#" * 100_001, "limit of 100,000 bytes"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "",
)
def test_a_fault_is_named(settings, content, message):
    with pytest.raises(SeqrecError, match=message):
        settings(content)
