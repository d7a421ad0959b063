"""`dataset` counts only the weeks that have changed, and gives what one pass over all would."""

import shutil
from collections import Counter, defaultdict
from datetime import date, timedelta
from math import exp

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from seqrec_jobs.config.loading import load_config
from seqrec_jobs.stages import dataset as dataset_stage
from seqrec_jobs.stages.pipeline import run_stage
from seqrec_jobs.stages.plan import Plan
from seqrec_jobs.storage.datasets import Dataset
from seqrec_jobs.storage.days import day_number
from seqrec_jobs.storage.facts import Sample, Split, WeekFacts
from seqrec_jobs.storage.records import DatasetRecord
from seqrec_jobs.storage.runs import Run
from seqrec_jobs.storage.schemas import CATALOGUE
from seqrec_jobs.transforms import events, week_tables
from seqrec_jobs.transforms.split import in_sample
from seqrec_model.data.counts import DAY_MS, NEVER
from seqrec_model.data.vocabulary import keys_of
from tests.jobs.reference import Play, fate, sessions_of
from tests.jobs.test_spark_stages import sequences
from tests.model.neighbours import as_pairs, assert_close, counted

MONDAY = date(2024, 1, 1)
START = day_number(MONDAY) * DAY_MS
WINDOW, MOST_DAILY, PROFILE = 35, 300, 150
LISTEN, LIKE, SKIP = 0, 1, 3


class Logs:
    """A file of plays for each day from MONDAY on, and one of likes."""

    def __init__(self, folder, days):
        self.folder, self.rng, self.days, self.likes = folder, np.random.default_rng(0), {}, []
        (folder / "in").mkdir()
        for day in range(days):
            self.listen(day)

    def listen(self, day):
        """Add sessions, of which many cross midnight."""
        plays, rng = [], self.rng
        for user in rng.choice(8, 4, replace=False):
            start = START + int((day + rng.choice([0.3, 0.99, 0.999])) * DAY_MS)
            durations = [3000] if rng.random() < 0.1 else [20_000, 200_000, 200_000]
            for _ in range(rng.choice([2, 6, 9, 20, 60])):
                start += int(rng.integers(1, 1000)) + 200_000
                ms = int(rng.choice(durations))
                plays.append(Play(f"u{user}", f"t{rng.zipf(1.5) % 60}", start, ms))
        self.add(plays)

    def add(self, plays):
        for play in plays:
            self.days.setdefault((play.start - START) // DAY_MS, []).append(play)
        for day in {(play.start - START) // DAY_MS for play in plays}:
            self._write(str(day), self.days[day], "play")

    def like(self, user, track, day):
        self.likes.append(Play(user, track, START + day * DAY_MS + 7, 0))
        self._write("likes", self.likes, "like")

    def _write(self, name, rows, event):
        users, tracks, starts, ms, _ = zip(*rows, strict=True)
        columns = {"user_id": users, "track_id": tracks, "ms_played": ms}
        columns["played_at"] = pa.array(starts, pa.timestamp("ms", "UTC"))
        columns["event"] = [event] * len(rows)
        pq.write_table(pa.table(columns), self.folder / f"in/{name}.parquet")

    def night(self, day, *overrides, home="home"):
        """Return the run, and the weeks since MONDAY that it counted."""
        settings = {
            "input.path": self.folder / "in",
            "spark.master": "local[1]",
            "dataset.window_days": WINDOW,
            "filter.max_daily_plays": MOST_DAILY,
            "blend.profile_plays": PROFILE,
        }
        given = [*(f"{key}={value}" for key, value in settings.items()), *overrides]
        run = Run(load_config(self.folder / home, None, given), MONDAY + timedelta(day))
        before = set(run.store.keys(WeekFacts))
        for stage in ("ingest", "sessionize", "dataset"):
            run_stage(run, stage)
        made = (run.store.get(WeekFacts, key) for key in set(run.store.keys(WeekFacts)) - before)
        return run, {(week.facts.periods["all"] - START) // (7 * DAY_MS) for week in made}

    def feedback(self, play):
        liked = (like.start < play.start + play.ms for like in self.likes if like[:2] == play[:2])
        return LIKE if any(liked) else SKIP if play.ms < 30_000 else LISTEN


def assert_as_in_one_pass(logs, run):
    """Work everything out from the window's plays, in plain Python, knowing nothing of weeks."""
    dataset = Dataset.of(run)
    plays = [p for day in logs.days.values() for p in day if p.start // DAY_MS in run.days]
    daily, split = Counter((p.user, p.start // DAY_MS) for p in plays), dataset.table.facts.split
    machines = {user for (user, _), count in daily.items() if count > MOST_DAILY}
    sessions, newest = sessions_of(plays, 1_800_000), max(play.start for play in plays)
    fates = [
        "automated" if fate(s) == "kept" and s[0].user in machines else fate(s) for s in sessions
    ]
    funnel = dict(run.record(DatasetRecord).funnel)
    assert {name: funnel[name] for name in fates} == Counter(fates)
    assert funnel["sessions"] == len(sessions)

    def subset(session):
        first = keys_of([session[0].user]), np.array([session[0].start])
        changed = any(play.start // DAY_MS in split.changed_days for play in session)
        newer = session[0].start >= split.fresh_since_ms or in_sample(split.parents_sample, *first)
        if in_sample(split.sample, *first):
            return "sample"
        return "fresh" if newer or changed else "older"

    by_subset = defaultdict(list)
    for session in sessions:
        by_subset[subset(session)] += [session] * (session[0].user not in machines)
    for name in ("older", "fresh"):
        kept = (session for session in by_subset[name] if fate(session) == "kept")
        expected = sorted([(play.track, logs.feedback(play)) for play in s] for s in kept)
        assert sequences(dataset, name) == expected
    assert len(dataset.cases("sample").sessions.tracks) == sum(map(len, by_subset["sample"]))

    assert_period(logs, dataset, "all", by_subset["older"] + by_subset["fresh"], newest)
    if not split.warm:
        assert_period(logs, dataset, "older", by_subset["older"], split.fresh_since_ms)


def assert_period(logs, dataset, period, sessions, end_ms):
    def age(play):
        return max(end_ms - play.start, 0) / DAY_MS

    rows = pq.read_table(dataset.table.file(CATALOGUE)).to_pylist()
    plays = [(play, fate(session) == "kept") for session in sessions for play in session]
    assert {play.track for play, _ in plays} <= {row["track_id"] for row in rows}
    for row in rows:
        own = [(play, kept) for play, kept in plays if play.track == row["track_id"]]
        positive = [(play, kept) for play, kept in own if logs.feedback(play) != SKIP]
        ages = [age(play) for play, _ in own]
        expected = {
            "plays": len(own),
            "positive": len(positive),
            "kept": sum(kept for _, kept in own),
            "kept_positive": sum(kept for _, kept in positive),
            "listeners": len({play.user for play, _ in own}),
            "capped": sum(min(n, 100) for n in Counter(p.user for p, _ in positive).values()),
            "first": -max(ages, default=0),
            "last": -min(ages, default=-NEVER),
        } | {f"faded_{days}": sum(exp(-age / days) for age in ages) for days in (3, 21)}
        found = {name: row[f"{period}.{name}"] for name in expected}
        assert found == pytest.approx(expected, rel=1e-5, abs=1e-5)

    pairs = counted([[(play.track, age(play)) for play in session] for session in sessions])
    assert_close(as_pairs(dataset.neighbours(period), [row["track_id"] for row in rows]), pairs)

    profiles, compared = dataset.profiles(period), 0
    for user in {play.user for day in logs.days.values() for play in day}:
        own = sorted((p for p, _ in plays if p.user == user), key=lambda p: p.start)[-PROFILE:]
        if found := profiles(user):
            assert found["track_ids"] == [play.track for play in own]
            assert found["feedback"] == list(map(logs.feedback, own))
            assert found["age_minutes"] == [max(end_ms - p.start, 0) // 60_000 for p in own]
            compared += 1
        else:
            assert period == "older" or not own
    assert compared >= 4


def contents(run):
    dataset = Dataset.of(run)
    files = {name: seal.checksum for name, seal in dataset.table.seals.items()}
    return files, dataset.table.facts.weeks, sequences(dataset, "older")


@pytest.fixture
def warm(monkeypatch):
    """Return a function that makes the next night a warm start, on these changed days."""

    def after(day, *changed):
        split = Split(
            fresh_since_ms=START + day * DAY_MS,
            sample=Sample(since_ms=START + day * DAY_MS, share=0.4),
            warm=True,
            changed_days=tuple(day_number(MONDAY) + each for each in (*changed, day)),
            parents_sample=Sample(since_ms=START + (day - 1) * DAY_MS, share=0.4),
        )
        monkeypatch.setattr(dataset_stage, "plan", lambda *_: Plan(split, "for the test"))

    return after


def test_nights_count_only_the_weeks_that_changed_and_equal_one_pass(tmp_path, warm):
    logs = Logs(tmp_path, 45)
    logs.like("u1", "t1", 3)
    run, weeks = logs.night(38, "dataset.max_holdout_plays=150")
    assert weeks == {0, 1, 2, 3, 4, 5}
    assert_as_in_one_pass(logs, run)

    def night(day, *changed):
        warm(day, *changed)
        run, weeks = logs.night(day + 1)
        assert_as_in_one_pass(logs, run)
        return run, weeks

    assert night(38)[1] == {0, 5}  # a day has left and one has come

    logs.listen(17)  # late rows
    assert night(39, 17, 18)[1] == {0, 2, 5}

    logs.like("u2", "t1", 32)  # it reaches all later plays, and week 2 is no longer fresh
    assert night(40, 32)[1] == {0, 2, 4, 5}

    bot = [Play("u9", "t3", START + 41 * DAY_MS + n * 4000, 3000 + n) for n in range(400)]
    logs.add([*bot, *(Play("u9", "t4", START + 24 * DAY_MS + n * 9999, 40_000) for n in range(6))])
    run, weeks = night(41, 24)
    assert weeks == {1, 3, 4, 5}
    assert run.record(DatasetRecord).funnel.automated == 1
    assert contents(run) == contents(logs.night(42, home="empty")[0])


def test_large_weeks_are_shared_by_tasks(tmp_path, monkeypatch):
    logs = Logs(tmp_path, 16)
    logs.like("u1", "t1", 3)
    monkeypatch.setattr(week_tables, "PLAYS_PER_TASK", 100)
    monkeypatch.setattr(dataset_stage, "PLAYS_PER_TASK", 300)
    run, _ = logs.night(16, "dataset.holdout_share=0.3")
    assert len(Dataset.of(run).table.facts.weeks) > 10
    assert_as_in_one_pass(logs, run)


def test_a_player_that_never_stops_is_one_session_and_ties_no_weeks_together(tmp_path, warm):
    logs = Logs(tmp_path, 26)
    logs.add([Play("shop", f"t{n % 7}", START + n * 1_200_000, 200_000) for n in range(26 * 72)])
    for day, expected in ((23, {0, 1, 2, 3}), (24, {3})):
        warm(day)
        run, weeks = logs.night(day + 1)
        assert weeks == expected
    plays = [p for day in logs.days.values() for p in day if p.start // DAY_MS in run.days]
    assert run.record(DatasetRecord).funnel.sessions == len(sessions_of(plays, 1_800_000))


def test_a_damaged_or_missing_week_is_made_again_and_the_dataset_stays(tmp_path):
    logs = Logs(tmp_path, 16)
    run, _ = logs.night(16)
    table, before = Dataset.of(run).table, contents(run)
    first, second = (run.store.get(WeekFacts, key) for key in table.facts.weeks[:2])
    shutil.rmtree(first.folder)
    next(tmp_path.glob(f"home/tables/week/{second.cache_key}/*/sequences/older/*")).write_text("x")
    run, _ = logs.night(16)
    assert (contents(run), Dataset.of(run).table.folder) == (before, table.folder)


def test_weeks_that_come_back_in_other_parts_get_a_new_dataset(tmp_path, monkeypatch):
    logs = Logs(tmp_path, 9)
    logs.night(9, "dataset.holdout_share=0.4")
    shutil.rmtree(tmp_path / "home/tables/week")
    monkeypatch.setattr(week_tables, "PLAYS_PER_TASK", 300)
    assert_as_in_one_pass(logs, logs.night(9, "dataset.holdout_share=0.4")[0])


def test_many_likes_are_shared_by_a_weeks_tasks(tmp_path, monkeypatch):
    logs = Logs(tmp_path, 9)
    for number in range(20):
        logs.like(f"u{number % 8}", f"t{number % 3 + 1}", number % 7)
    monkeypatch.setattr(events, "PLAYS_PER_TASK", 4)
    run, _ = logs.night(9, "dataset.holdout_share=0.4")
    weeks = (run.store.get(WeekFacts, key) for key in Dataset.of(run).table.facts.weeks)
    assert {week.facts.parts for week in weeks} == {4}
    assert_as_in_one_pass(logs, run)
