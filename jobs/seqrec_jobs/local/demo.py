"""One run of the nightly DAG under Airflow, in a home that can be thrown away."""

import json
import logging
import shutil
import subprocess
import sys
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime
from pathlib import Path

from seqrec_jobs.config.loading import SETTINGS_FILE, Config
from seqrec_jobs.config.schedule import DAG_ID
from seqrec_jobs.local.airflow_home import AirflowHome
from seqrec_jobs.local.snapshot import portable, write_settings
from seqrec_jobs.local.up import running_airflow
from seqrec_model.errors import SeqrecError

log = logging.getLogger("seqrec")

MARKER = ".seqrec-demo"
LISTENS = ("--plays=60000", "--tracks=1000", "--days=14")


@dataclass(frozen=True)
class Demo:
    as_of: date
    run_id: str
    example: list[str]
    """The session that `recommendations` continue; empty for the user's own logs."""
    recommendations: str


def demo(config: Config) -> Demo:
    """Train on the input, or on generated listens, starting from an emptied home."""
    _require_demo_home(config)
    with AirflowHome(config).claim():
        _empty(config)
        example: list[str] = []
        if config.settings.input.logs:
            from seqrec_jobs.stages.ingest import day_after_listening

            as_of = day_after_listening(config, None)
        else:
            log.info("Generating listens")
            as_of = datetime.now(UTC).date()
            folder = f"--output={config.home / 'listens'}"
            made = json.loads(
                _seqrec(config, "synth", *LISTENS, folder, f"--end={as_of}", "--json")
            )
            source = replace(config.settings.input, path=made["plays"], tracks=made["tracks"])
            config = replace(config, settings=replace(config.settings, input=source))
            example = made["example"]
        write_settings(config.home / SETTINGS_FILE, config.settings)  # for commands after this one
        impatient = replace(config.settings, schedule=replace(config.settings.schedule, retries=0))
        with running_airflow(AirflowHome(replace(config, settings=impatient))) as airflow:
            log.info("Running %s as of %s", DAG_ID, as_of)
            run_id = airflow.trigger(as_of=str(as_of))
            if failure := airflow.failure(airflow.follow(run_id)):
                raise SeqrecError(failure)
    return Demo(as_of, run_id, example, _seqrec(config, "recommend", "-k", "10", "--", *example))


def _require_demo_home(config: Config) -> None:
    settings, marker = config.settings, config.home / MARKER
    if settings.storage.root or settings.mlflow.tracking_uri or settings.schedule.database:
        raise SeqrecError(
            "The demo keeps everything in its home, so that it cannot replace a real champion. "
            "Leave out storage.root, mlflow.tracking_uri and schedule.database."
        )
    if not marker.exists() and config.home.exists() and any(config.home.iterdir()):
        raise SeqrecError(
            f"The demo empties its home, and {config.home} is in use. Give a new one."
        )
    config.home.mkdir(parents=True, exist_ok=True)
    marker.touch()


def _empty(config: Config) -> None:
    """Remove what the last demo left, but for the lock and anything this one reads."""
    home, values = AirflowHome(config), portable(config.settings)
    reads = [Path(values[key]).resolve() for key in ("input.path", "input.tracks") if values[key]]
    keep = [config.home / MARKER, home.lock, *filter(None, [config.file]), *reads]
    for entry in [*config.home.iterdir(), *home.folder.iterdir()]:
        if any(path.resolve().is_relative_to(entry.resolve()) for path in keep):
            continue
        if entry.is_dir() and not entry.is_symlink():
            shutil.rmtree(entry)
        else:
            entry.unlink()


def _seqrec(config: Config, command: str, *arguments: str) -> str:
    """Run a command as the user would, and return what it prints."""
    line = [sys.executable, "-m", "seqrec_jobs", command, f"--home={config.home}", *arguments]
    done = subprocess.run(line, capture_output=True, text=True)
    if done.returncode:
        raise SeqrecError(f"{command} failed:\n{done.stderr.strip()}")
    return done.stdout.rstrip()
