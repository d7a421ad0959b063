"""Benchmarks run in the environment that the command line sets, before torch is loaded."""

import os

from seqrec_jobs.cli.main import ENVIRONMENT

for name, value in ENVIRONMENT.items():
    os.environ.setdefault(name, value)
