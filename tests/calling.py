"""Call seqrec's command line in this process, which saves seconds of imports each time."""

import io
import json
import logging
import signal
from contextlib import redirect_stderr, redirect_stdout
from typing import NamedTuple

from seqrec_jobs.cli.main import main


class Done(NamedTuple):
    code: int | str | None
    """What the process would exit with: a message is a failure."""
    output: str
    log: str


def one_thread():
    """Tests run side by side, and their models are too small for a second thread to help."""
    from seqrec_model.runtime.threads import at_most_threads

    return at_most_threads(1)


def called(*arguments):
    import pyspark  # noqa: F401  # commands that need no Spark would keep it from being imported

    output, errors, code = io.StringIO(), io.StringIO(), None
    log = logging.getLogger("seqrec")
    before = log.handlers, log.propagate, signal.getsignal(signal.SIGTERM)
    try:
        with one_thread(), redirect_stdout(output), redirect_stderr(errors):
            main(list(map(str, arguments)))
    except SystemExit as ending:
        code = ending.code
    finally:
        log.handlers, log.propagate = before[:2]
        signal.signal(signal.SIGTERM, before[2])
    return Done(code, output.getvalue(), errors.getvalue())


def text(*arguments):
    done = called(*arguments)
    assert not done.code, done.code
    return done.output


def seqrec(*arguments):
    return json.loads(text(*arguments, "--json"))


def refusal(*arguments):
    """Return the message of a command that must fail cleanly."""
    done = called(*arguments)
    assert done.code, done.output
    assert done.output == ""
    return done.code if isinstance(done.code, str) else done.log
