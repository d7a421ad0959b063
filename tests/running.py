"""Call seqrec as a user does."""

import json
import subprocess
import sys


def command(*arguments):
    return [sys.executable, "-m", "seqrec_jobs", *map(str, arguments)]


def text(*arguments, **options):
    done = subprocess.run(command(*arguments), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr[-3000:]
    return done.stdout


def seqrec(*arguments, **options):
    return json.loads(text(*arguments, "--json", **options))


def refusal(*arguments):
    """Return the message of a command that must fail cleanly."""
    done = subprocess.run(command(*arguments), capture_output=True, text=True)
    assert done.returncode != 0
    assert "Traceback" not in done.stderr, done.stderr[-3000:]
    assert done.stdout == ""
    return done.stderr[
        done.stderr.rindex("seqrec")
        if "seqrec: " not in done.stderr
        else done.stderr.index("seqrec: ") :
    ]
