"""Forty nights of a small service with default settings, with faults among ordinary variation."""

import json
import random
import shutil
from statistics import mean

import pandas as pd
import pytest

import seqrec
from seqrec_jobs.storage.files import size_of
from tests import calling, changes
from tests.homes import Service, generate, march

pytestmark = pytest.mark.slow

NIGHTS, RETAINED_DAYS = 40, 14
SETTINGS = (
    "input = {{path = '{0}/plays', tracks = '{0}/tracks.parquet'}}\nspark.master = 'local[1]'"
)
BAD_DAYS = {
    "bad join": changes.bad_join,
    "wrong join": changes.wrong_join,
    "shuffled": changes.shuffled("track_id"),
    "seconds": changes.in_seconds,
    "a few plays": lambda rows: rows.head(60),
    "no ids": lambda rows: rows.assign(track_id=""),
}
BAD_NIGHTS = [*BAD_DAYS, "half mounted", "other input", "late logs"]
ODD_DAYS = {"busy": changes.busy(4), "quiet": changes.quiet(0.5), "releases": changes.releases(3)}
MISHAPS = ["stray row", "damaged champion", "damaged table", "moved", "forget", "rollback"]


def hit_rate(service, rows):
    """Score the champion, by the public API alone, on sessions that no night has."""
    model, hits = seqrec.load(home=service.home), []
    for _, plays in rows[~rows.skipped].groupby("user_id").track_id:
        tracks = plays.tolist()[:8]
        for place in range(1, len(tracks)):
            offered = [track["track_id"] for track in model.recommend(tracks[:place])["tracks"]]
            assert not any(track.startswith("x") for track in offered)
            hits.append(tracks[place] in offered)
    return mean(hits)


def before_the_night(service, event, day):
    """Do what the event says, and return the run's arguments."""
    if event == "half mounted":
        shown = service.folder / "mounted"
        shown.mkdir()
        for path in sorted(service.plays.glob("2*"))[::-2]:
            shutil.copy(path, shown)
        return ["--input", shown]
    if event == "other input":
        return ["--input", generate(service.folder / "other", day, 1500, seed=1)["plays"]]
    if event == "late logs":
        service.file(day).rename(service.folder / "late")
        return ["--as-of", march(day + 1)]
    if event == "stray row":
        stray = service.rows(day).head(1)
        stray.assign(played_at=stray.played_at + pd.Timedelta(days=365)).to_parquet(
            service.plays / "stray.parquet"
        )
    if event == "damaged champion":
        for path in service.bundle("champion").glob("network/embedding*"):
            path.write_bytes(bytes(path.stat().st_size))
    if event == "damaged table":
        for path in sorted(service.home.glob("tables/sessionize/*/manifest.json"))[::3]:
            path.write_text("")
    if event == "moved":
        service.home = service.home.rename(service.folder / "moved")
    if event == "forget":
        service.call("forget", "u1", "u2")
    if event == "rollback":
        service.call("promote", "previous")
        service.call("promote", "--release")
    return []


def test_forty_nights(tmp_path):
    events = [*BAD_NIGHTS, *ODD_DAYS, *MISHAPS]
    events += ["ordinary"] * (NIGHTS - 2 - len(events))
    random.Random(0).shuffle(events)
    last = RETAINED_DAYS + NIGHTS
    generate(tmp_path / "logs", days=last, daily_plays=1500)
    service = Service.new(tmp_path / "service", tmp_path / "logs", 0, SETTINGS)
    tracks = pd.read_parquet(service.logs / "tracks.parquet")
    releases = tracks.assign(track_id="new-" + tracks.track_id, title="New " + tracks.title)
    pd.concat([tracks, releases]).to_parquet(service.folder / "tracks.parquet")

    def deliver(day, change=lambda rows: rows):
        growing = changes.quiet(min(0.6 + 0.02 * day, 1))
        service.deliver(day, lambda rows: change(growing(rows)))

    for day in range(1, RETAINED_DAYS):
        deliver(day)
    warm, rates, sizes = [], [], []
    for day, event in enumerate(["ordinary", "ordinary", *events], RETAINED_DAYS):
        service.file(day - RETAINED_DAYS).unlink(missing_ok=True)
        deliver(day, (BAD_DAYS | ODD_DAYS).get(event, lambda rows: rows))
        arguments = before_the_night(service, event, day)
        champion = service.champion() if warm else None
        done = calling.called("run", "--json", "--home", service.home, *arguments)
        if event in BAD_NIGHTS:
            assert done.code, (day, event, done.output)
            assert service.champion() == champion
            outcome = done.code
        else:
            assert not done.code, (day, event, done.code)
            report = json.loads(done.output)
            assert (report["promoted"], report["as_of"]) == (True, str(march(day + 1))), report
            warm.append(report["train"]["parent_version"] is not None)
            outcome = report["train"]["why"]
        if event == "late logs":
            (service.folder / "late").rename(service.file(day))
        rates.append(hit_rate(service, service.rows(last)))
        sizes.append(size_of(str(service.home)) / 2**20)
        print(f"{march(day + 1)} {event}: HR@20 {rates[-1]:.3f}, {sizes[-1]:.0f} MiB, {outcome}")

    print(f"{sum(warm)} warm starts in {len(warm)} good nights")
    assert min(rates) > 0.9 * rates[0]
    assert sum(warm) > 0.75 * len(warm)
    assert mean(sizes[-10:]) < 1.2 * mean(sizes[-25:-15])
