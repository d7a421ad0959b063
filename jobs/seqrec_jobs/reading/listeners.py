"""Whose plays a file holds, if it has no column for that."""

import re
from collections import defaultdict
from collections.abc import Sequence

from seqrec_jobs.reading.layouts import NOT_A_PERSON

YEAR_ALONE = re.compile(r"/(199\d|20[0-3]\d)/(?!\d\d?/)")
DOWNLOAD = re.compile(r"listenbrainz_(.+)_\d{10}")


def nearest_folder(address: str, passed_over: re.Pattern[str] = NOT_A_PERSON) -> str:
    folder = address.rpartition("/")[0]
    while generic := passed_over.search(folder):
        folder = folder[: generic.start()]
    return folder


def listener_of(address: str) -> str:
    name = nearest_folder(address).rpartition("/")[2] or "listener"
    return download[1] if (download := DOWNLOAD.fullmatch(name)) else name


def doubts(top: str, addresses: Sequence[str]) -> dict[str, str]:
    """Say, by address, where the folder's name might join several people into one."""
    owners = {address: nearest_folder(address) for address in addresses}
    namesakes, years = defaultdict(set), set()
    for folder in set(owners.values()):
        namesakes[folder.rpartition("/")[2]].add(_named_folders(folder))
    for address, folder in owners.items():
        if len(folder) <= len(top) and (year := YEAR_ALONE.match(address, len(top))):
            years.add(year[1])
    found = {}
    for address, folder in owners.items():
        if len(namesakes[name := folder.rpartition("/")[2]]) > 1:
            found[address] = f"several folders are called {name}"
        elif len(years) > 1 and len(folder) <= len(top):
            found[address] = f"the folders in {top} could be years or people"
    return found


def _named_folders(folder: str) -> tuple[str, ...]:
    """Leave out dates and the like, so that `2024-01-01/ann` is `2024-01-02/ann`."""
    names = []
    while "/" in (folder := nearest_folder(f"{folder}/")):
        folder, _, name = folder.rpartition("/")
        names.append(name)
    return tuple(names)
