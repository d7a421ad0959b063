"""A whole default build of `listens`, by the release and then by today's code."""

import shutil
import subprocess

from tests import running
from tests.benchmarks.measuring import WORK, real_data, report, seconds
from tests.benchmarks.release import released

listens, times = real_data() / "listens", {}
files = "--input", listens / "train.parquet", "--tracks", listens / "tracks.parquet"
for name, code in (("release", released()), ("today", {})):
    shutil.rmtree(home := WORK / f"build-{name}", ignore_errors=True)
    command = running.command("run", "--home", home, *files)
    times[name] = seconds(lambda c=command, code=code: subprocess.run(c, check=True, **code))
report("Seconds", **times, share=times["today"] / times["release"])
