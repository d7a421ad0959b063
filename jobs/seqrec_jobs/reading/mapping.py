"""Decide which of a file's columns is which of ours, or say what is missing."""

import logging
import re
from collections.abc import Iterable, Mapping, Sequence, Set
from dataclasses import dataclass
from pathlib import PurePosixPath
from shlex import quote
from urllib.parse import unquote

from seqrec_jobs.config.input import InputSettings
from seqrec_jobs.config.names import DURATIONS, FIELDS, FLAGS, LENGTHS, fold
from seqrec_jobs.reading.layouts import (
    COMPANIONS,
    LAYOUTS,
    MAY_BE_COMPANION,
    PARTITION,
    Layout,
)
from seqrec_jobs.reading.listeners import listener_of, nearest_folder
from seqrec_jobs.reading.sources import SourceFile
from seqrec_jobs.reading.values import Column, literal
from seqrec_model.errors import SeqrecError

log = logging.getLogger("seqrec")

LOOKS_LIKE = {
    "user_id": re.compile(
        r"(u|user|usr|listener|customer|cust|account|member|subscriber|profile|person|visitor"
        r"|client|session)(id|uuid|guid|key|hash|name|no|number)?|who|login|email"
    ),
    "track_id": re.compile(r"(t|track|song|item|recording|media|content)(id|uri|key)?|isrc"),
    "played_at": re.compile(r"u?ts|when|.*(time|timestamp|date)|.*(ed|start)at|start(ed)?"),
}
"""Names to suggest. They are never acted on."""
OTHER_ID = re.compile(
    r"(?!artist|album|release|track|recording|song|item|genre|play|listen_|event|row|country)"
    r".+([_ .-](uu|gu)?id|(?-i:I[dD]))",
    re.IGNORECASE,
)
"""A column that may name the listener, so that its file is not taken for one person's."""
A_TIME = re.compile(r"\d{4}-\d\d-\d\d[T ]\d|1\d{9}")
EVENT_TABLE = re.compile(r"(?:user|track)?((?:un)?(?:dis)?like|download|delete)s(?:part)?\d*")
PART_OF_TABLE = re.compile(r"(part|data|chunk|\d).*")
OF_PLAYS = (*DURATIONS, *LENGTHS, *FLAGS)


@dataclass(frozen=True)
class Meaning:
    layout: Layout
    fields: dict[str, Column]
    unused: tuple[str, ...]

    @property
    def needs_lengths(self) -> bool:
        return _only_shares(self.fields.keys())

    @property
    def has_feedback(self) -> bool:
        timed = {"played_at", "ended_at"} <= self.fields.keys()
        return timed or not self.fields.keys().isdisjoint((*DURATIONS, *FLAGS, "event"))


def wanted_names(settings: InputSettings) -> frozenset[str]:
    """Every name that a layout or the settings give a meaning."""
    known = (name for layout in LAYOUTS for names in layout.columns.values() for name in names)
    return frozenset(map(fold, [*known, *settings.columns.values()])) - {""}


def time_names(settings: InputSettings) -> list[str]:
    """The names that a play's start or end may have, the likeliest first."""
    times, given = ("played_at", "ended_at"), own_names(settings)
    layouts = [layout.columns for layout in LAYOUTS if layout.format == settings.format]
    usual = (name for time in times for columns in layouts for name in columns.get(time, ()))
    return [fold(name) for name in (*(given.get(time, "") for time in times), *usual) if name]


def own_names(settings: InputSettings) -> dict[str, str]:
    """`input.columns`, by our spelling of each field."""
    given = {fold(ours): theirs for ours, theirs in settings.columns.items()}
    return {name: given[fold(name)] for name in FIELDS if fold(name) in given}


def match(
    address: str, columns: Sequence[Column], names: Mapping[str, Iterable[str]]
) -> dict[str, Column]:
    """Find each field under the first of its names that the file has."""
    fields = {}
    for ours, theirs in names.items():
        for name in filter(fold, theirs):
            same = [column for column in columns if fold(column.name) == fold(name)]
            if len(same) > 1:
                raise SeqrecError(
                    f"{address} has {len(same)} columns for {ours}: {listed(same)}. "
                    "Remove or rename all but one."
                )
            if same:
                fields[ours] = same[0]
                break
    return fields


def listed(columns: Sequence[Column]) -> str:
    names = [column.name[:60] for column in columns if column.name]
    shown = ", ".join(name if name.isprintable() else ascii(name) for name in names[:40])
    return (shown or "none") + (", ..." if len(names) > 40 else "")


def understand(file: SourceFile, own: Sequence[Column], settings: InputSettings) -> Meaning | None:
    """Return what a file's columns mean, or None for a file of other things among the logs."""
    address = file.address
    columns = [*own, *partitions(address, own)]
    given = own_names(settings)
    taken = set(map(fold, given.values()))
    for layout in (layout for layout in LAYOUTS if layout.format == settings.format):
        names = {
            ours: [name for name in theirs if fold(name) not in taken]
            for ours, theirs in layout.columns.items()
        }
        fields = match(address, columns, names | {ours: [name] for ours, name in given.items()})
        if fields.keys() >= set(layout.needs):
            break
    else:
        _refuse_unless_companion(address, own, settings)
        return None
    stem = fold(PurePosixPath(address).name.split(".")[0])
    if stem in ("tracks", "songs", "catalog", "catalogue") and fields.keys().isdisjoint(
        ("played_at", "ended_at")
    ):
        return None
    unused = [column for column in own if column.name and column not in fields.values()]
    event = _event_named_by(address, stem) if layout.format == "plays" else None
    if event and fields.keys().isdisjoint((*DURATIONS, *FLAGS, "event")):
        fields["event"] = Column("the file's name", literal(event))
    problem = _problem(
        fields, [c for c in columns if c.name and c not in fields.values()], settings
    )
    if problem:
        lack, advice = problem
        if any(A_TIME.match(column.name) for column in own):
            advice = "It seems to have no header. Name its columns: --set input.header=A,B,C"
        advice = "\n".join(filter(None, [_other_format(address, own, settings), advice]))
        raise SeqrecError(f"{address} {lack}. Its columns are: {listed(own)}.\n{advice}")
    if "user_id" not in fields and file.doubt:
        raise SeqrecError(
            f"{address} has no column for the listener, and its folder cannot stand for one: "
            f"{file.doubt}. Give each person one folder with a name of its own, such as "
            "`user_id=ann/`, and give the folder above those as the input."
        )
    fields.setdefault("user_id", Column("the folder's name", literal(listener_of(address))))
    return Meaning(layout, fields, tuple(column.name for column in unused))


def companion_of(address: str) -> str | None:
    """Name the service whose download has a file of this name that holds no listens."""
    name = PurePosixPath(address).name
    return next((service for service, names in COMPANIONS.items() if names.fullmatch(name)), None)


def use_format(source_format: str) -> str:
    return f"Read it with: --set input.format={source_format}"


def _refuse_unless_companion(
    address: str, columns: Sequence[Column], settings: InputSettings
) -> None:
    """Pass over JSON with no sign of listens in name or keys: downloads keep gaining files."""
    layouts = (layout for layout in LAYOUTS if layout.format == settings.format)
    lacking = min((_lacking(layout, layout.needs, columns) for layout in layouts), key=len)
    other = _other_format(address, columns, settings)
    name = PurePosixPath(address).name
    in_download = settings.format in COMPANIONS and MAY_BE_COMPANION.fullmatch(name)
    if not other and len(lacking) > 1 and in_download:
        log.warning("%s is not read: its records lack %s.", address, " and ".join(lacking))
        return
    raise SeqrecError(
        f"{address} is not a {settings.format} listening history: it lacks "
        f"{' and '.join(lacking)}. Its columns are: {listed(columns)}.\n"
        + (other or "Export it again, or leave it out of --input.")
    )


def _problem(
    fields: dict[str, Column], unused: list[Column], settings: InputSettings
) -> tuple[str, str] | None:
    has, given = fields.keys(), own_names(settings)
    events_only = "event" in has and has.isdisjoint(DURATIONS)
    for ours, name in given.items():
        # A file of likes has none of the columns that describe a play.
        elsewhere = (events_only and ours in OF_PLAYS) or (
            ours in LENGTHS and settings.tracks and _only_shares(has)
        )
        if name and ours not in has and not elsewhere:
            return f"has no column {name!r}", f"Correct the setting input.columns.{ours}."
    guesses = {ours: _guess(ours, unused) for ours in LOOKS_LIKE}
    lacking = {
        "played_at": has.isdisjoint(("played_at", "ended_at")),
        "track_id": "track_id" not in has and not has >= {"artist", "title"},
        "user_id": "user_id" not in has and "user_id" not in given and guesses["user_id"],
    }
    if missing := [ours for ours, lacks in lacking.items() if lacks]:
        sure = {ours: _only_one(ours, unused) for ours in missing}
        options = " ".join(f"--set input.columns.{ours}={quote(sure[ours])}" for ours in missing)
        advice = f"Name {'it' if len(missing) == 1 else 'them'} with: {options}"
        if missing == ["user_id"]:
            advice += "\nIf each folder is one listener, say so with: --set input.columns.user_id="
        return f"has no column for {' or '.join(missing)}", advice
    if "played_at" not in has and has.isdisjoint((*DURATIONS, "event")):
        return (
            "says when plays ended but not how long they lasted",
            "Name input.columns.ms_played or seconds_played, or give the end as played_at.",
        )
    if _only_shares(has) and not settings.tracks:
        return (
            "says what share of a track was played but not how long the track is",
            "Name input.columns.track_ms or input.columns.track_seconds, or give --tracks.",
        )
    return None


def _only_shares(fields: Set[str]) -> bool:
    timed = "ms_played", "seconds_played", *LENGTHS
    return not fields.isdisjoint(DURATIONS) and fields.isdisjoint(timed)


def _guess(ours: str, unused: list[Column]) -> str:
    names = [column.name for column in unused]
    like = LOOKS_LIKE[ours].fullmatch
    guesses = [name for name in names if like(fold(name))]
    if ours == "user_id":
        guesses += [n for n in names if OTHER_ID.fullmatch(n) or like(fold(n.split(".")[0]))]
    return guesses[0] if guesses else ""


def _only_one(ours: str, unused: list[Column]) -> str:
    """Advise a name only where no other would do as well."""
    names = [column.name for column in unused if LOOKS_LIKE[ours].fullmatch(fold(column.name))]
    return names[0] if len(names) == 1 and not re.search("end|stop", fold(names[0])) else "NAME"


def _lacking(layout: Layout, needs: Iterable[str], columns: Sequence[Column]) -> list[str]:
    keys = {fold(column.name) for column in columns}
    names = (layout.columns[need] for need in needs)
    return [theirs[0] for theirs in names if keys.isdisjoint(map(fold, theirs))]


def _other_format(address: str, columns: Sequence[Column], settings: InputSettings) -> str:
    """Suggest a format that fits, unless it would lose the file's durations or flags."""
    feedback = {fold(column.name) for column in columns} & set(map(fold, (*DURATIONS, *FLAGS)))
    for layout in LAYOUTS:
        fits = not _lacking(layout, layout.needs or ("track_id", "played_at"), columns)
        fits = fits and feedback <= {fold(n) for names in layout.columns.values() for n in names}
        if layout.format != settings.format and (fits or companion_of(address) == layout.format):
            return f"It looks like {layout.format}. {use_format(layout.format)}"
    return ""


def partitions(address: str, columns: Sequence[Column]) -> list[Column]:
    """Make columns of `name=value` folders, which Spark and Hive leave out of the files."""
    own = {fold(column.name) for column in columns}
    found = {}
    for folder in PurePosixPath(address).parent.parts:
        name, equals, value = map(unquote, folder.partition("="))
        if equals and fold(name) not in own:
            value = "" if value == "__HIVE_DEFAULT_PARTITION__" else value
            found[fold(name)] = Column(name, literal(value))
    return list(found.values())


def _event_named_by(address: str, stem: str) -> str | None:
    """Know a table of likes or the like by its file's name or, for a part, its folder's."""
    folder = nearest_folder(address, PARTITION).rpartition("/")[2]
    in_parts = PART_OF_TABLE.fullmatch(stem) and folder != "Downloads"  # a browser's
    named = EVENT_TABLE.fullmatch(fold(folder) if in_parts else stem)
    return named[1] if named else None
