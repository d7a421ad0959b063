"""Homes to test on: a small service that gets its logs day by day, and the first release's."""

import shutil
import tarfile
from datetime import date, timedelta
from pathlib import Path

import pyarrow.parquet as pq

from seqrec_jobs.config.loading import load_config
from seqrec_jobs.stages.pipeline import run_stages
from seqrec_jobs.storage.runs import Options
from seqrec_jobs.transforms.synth import synth
from tests import calling

DAILY_PLAYS = 1200
ONE_THREAD = {"OMP_NUM_THREADS": "1"}
SMALL = """[input]
path = '{0}/plays'
tracks = '{1}/tracks.parquet'
[dataset]
holdout_share = 0.2
[model]
hidden_size = 16
[train]
epochs = 3
fresh_epochs = 1
[blend]
fit_cases = 600
[evaluate]
cases = 100
[publish]
playlist_length = 3
[spark]
master = 'local[1]'
"""


def march(day):
    """Days count from 1 March 2024, and may run on past its end."""
    return date(2024, 2, 29) + timedelta(days=day)


def generate(folder, days, daily_plays=DAILY_PLAYS, tracks=600, seed=0):
    plays = days * daily_plays
    made = synth(str(folder), plays=plays, tracks=tracks, days=days, end=march(days + 1), seed=seed)
    # Generated listeners play in album order, so with that even a junk model would predict them.
    pq.write_table(pq.read_table(made["tracks"]).drop_columns("album"), made["tracks"])
    return made


class Service:
    """A folder with a home, and those days of `logs` that have been delivered."""

    def __init__(self, folder, logs):
        self.folder, self.logs, self.home = folder, logs, folder / "home"
        self.plays, self.published = folder / "plays", self.home / "published"

    @classmethod
    def new(cls, folder, logs, days, settings=SMALL):
        service = cls(folder, logs)
        service.home.mkdir(parents=True)
        (service.home / "seqrec.toml").write_text(settings.format(folder, logs))
        for day in range(1, days + 1):
            service.deliver(day)
        return service

    def copy(self, target):
        shutil.copytree(self.folder, target, symlinks=True)
        _point_settings(target, self.folder)
        return Service(target, self.logs)

    def file(self, day):
        return self.plays / f"{march(day)}.parquet"

    def rows(self, day):
        return (
            pq.ParquetFile(self.logs / f"plays/date={march(day)}/part-0.parquet").read().to_pandas()
        )

    def deliver(self, day, change=lambda rows: rows):
        self.plays.mkdir(exist_ok=True)
        change(self.rows(day)).to_parquet(self.file(day))

    def call(self, *arguments):
        return calling.seqrec(*arguments, "--home", self.home)

    def text(self, *arguments):
        return calling.text(*arguments, "--home", self.home)

    def refusal(self, *arguments):
        return calling.refusal(*arguments, "--home", self.home)

    def night(self, day, *overrides, last="promote", **options):
        """Run as of that day, up to a stage, and return the run."""
        with calling.one_thread():
            return run_stages(self.configured(*overrides), march(day), Options(**options), last)

    def configured(self, *overrides):
        return load_config(self.home, None, overrides)

    @property
    def config(self):
        return load_config(self.home)

    @property
    def registry(self):
        from seqrec_jobs.registry.client import Registry

        return Registry(self.config)

    def champion(self):
        return self.registry.get("champion").number

    def bundle(self, version):
        return self.registry.folder(self.registry.get(version)) / "artifacts/bundle"


def released(folder):
    """Unpack the first release's home there, with its logs and answers. Return the home."""
    from tests.release.make import PLACE  # it loads torch, which conftest.py must precede

    with tarfile.open(Path(__file__).parent / "release/format-1.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    _point_settings(folder, PLACE)
    return folder / "home"


def _point_settings(folder, was):
    """The logs have moved too, and saying where they are is up to the user."""
    settings = folder / "home/seqrec.toml"
    settings.write_text(settings.read_text().replace(str(was), str(folder)))
