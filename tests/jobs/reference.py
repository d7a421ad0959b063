"""Sessions in plain Python, to check the fast code against."""

from typing import NamedTuple


class Play(NamedTuple):
    user: int | str
    track: int | str
    start: int
    ms: int
    """-1 where unknown."""
    flags: int = 0


def sessions_of(plays, gap_ms):
    distinct = {}
    for play in plays:
        first = distinct.setdefault(play[:4], play)
        distinct[play[:4]] = first._replace(flags=first.flags | play.flags)
    sessions = []
    for play in sorted(distinct.values(), key=lambda play: (play.user, play.start)):
        last = sessions[-1][-1] if sessions else None
        if not last or last.user != play.user or play.start - last.start - max(last.ms, 0) > gap_ms:
            sessions.append([])
        sessions[-1].append(play)
    return sessions


def fate(session, least=5, most=50, skip_ms=5000):
    if len(session) < least:
        return "too_short"
    if len(session) > most:
        return "too_long"
    skips = (play.flags & 4 if play.ms < 0 else play.ms <= skip_ms for play in session)
    return "all_skipped" if all(skips) else "kept"
