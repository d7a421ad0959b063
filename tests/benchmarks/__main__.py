"""Run the named benchmarks, or all that need no real data. docs/benchmarks.md has the results."""

import subprocess
import sys

USUAL = (
    "training",
    "ranks",
    "ingesting",
    "sessionizing",
    "window",
    "nightly",
    "answering",
    "serving",
    "reading",
    "full_size",
)

for name in sys.argv[1:] or USUAL:
    print(f"== {name}", flush=True)
    subprocess.run([sys.executable, "-m", f"tests.benchmarks.{name}"], check=True)
