"""No password reaches a message or a log."""

import socket
import threading
import traceback
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

import seqrec
from seqrec_jobs.config.passwords import redact, redact_url, without_password_of
from tests import calling

SECRET = "hunter2"


@given(st.text("ab@/:%?#&'\"", max_size=5), st.text("ab@/:%?#'\"", max_size=5))
def test_a_password_is_hidden_whatever_it_holds(before, after):
    url = f"postgresql://ann:{before}{SECRET}{after}@host:5432/db"
    assert redact(f"Cannot open {url}.") == "Cannot open postgresql://ann:***@host:5432/db."
    assert redact_url(url.replace(SECRET, "a b")) == "postgresql://ann:***@host:5432/db"


def test_other_places_for_a_password():
    assert redact("postgresql://host/db?password=a1&x=y") == "postgresql://host/db?password=***&x=y"
    assert redact("http://host:5000/a and ann@x.org") == "http://host:5000/a and ann@x.org"
    said = f'could not translate host name "{SECRET}@host"'
    assert SECRET not in without_password_of(f"postgresql://ann:p@{SECRET}@host/db", said)


@pytest.mark.parametrize(
    "line",
    [
        f"tracking_uri = postgresql://ann:{SECRET}@host/db",
        f'tracking_uri = "postgresql://ann:{SECRET}',
        f'tracking_uri = "postgresql://ann:a"{SECRET}@host/db"',
        f'tracking_uri = ["postgresql://ann:{SECRET}@host/db"]',
        f'model_name.x = "postgresql://ann:{SECRET}@host/db"',
    ],
)
def test_a_mistake_in_the_settings_does_not_quote_it(tmp_path, line):
    (tmp_path / "seqrec.toml").write_text(f"[mlflow]\n{line}\n")
    with pytest.raises(seqrec.SeqrecError) as caught:
        seqrec.load(home=tmp_path)
    assert SECRET not in str(caught.value)


def test_a_mistake_on_the_command_line_does_not_quote_it(tmp_path):
    url = f"postgresql://ann:{SECRET}@host/db"
    for mistake in (["--set", url], [f"--uri={url}"]):
        assert "ann:***@host" in calling.refusal("status", "--home", tmp_path, *mistake)


@pytest.fixture
def hanging_up():
    """The port of a server that drops every connection."""
    with socket.create_server(("127.0.0.1", 0)) as server:

        def serve():
            with suppress(OSError):
                while True:
                    server.accept()[0].close()

        threading.Thread(target=serve, daemon=True).start()
        yield server.getsockname()[1]
        server.shutdown(socket.SHUT_RDWR)


@pytest.mark.parametrize("scheme", ["http", "postgresql", "misspelt"])
def test_a_connection_that_drops_is_explained_without_it(tmp_path, hanging_up, monkeypatch, scheme):
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "1")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr("mlflow.store.db.utils.MAX_RETRY_COUNT", 1)
    url = f"{scheme}://ann:{SECRET}@127.0.0.1:{hanging_up}/db"
    (tmp_path / "seqrec.toml").write_text(f"mlflow.tracking_uri = '{url}'")
    done = calling.called("status", "--home", tmp_path)
    assert done.code.startswith(f"seqrec: MLflow at {scheme}")
    with pytest.raises(seqrec.SeqrecError) as caught:
        seqrec.load(home=tmp_path)
    assert SECRET not in str(done) + "".join(traceback.format_exception(caught.value))
