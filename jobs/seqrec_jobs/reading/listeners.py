"""Whose plays a file holds, if it has no column for that."""

import re
from collections import defaultdict
from collections.abc import Sequence

from seqrec_jobs.reading.layouts import NOT_A_PERSON

YEAR = re.compile(r"199\d|20[0-3]\d")


def nearest_folder(address: str, passed_over: re.Pattern[str] = NOT_A_PERSON) -> str:
    folder = address.rpartition("/")[0]
    while generic := passed_over.search(folder):
        folder = folder[: generic.start()]
    return folder


def doubts(top: str, addresses: Sequence[str]) -> dict[str, str]:
    """Say, by address, where that folder's name might join several people into one."""
    owners = {address: nearest_folder(address) for address in addresses}
    namesakes, years = defaultdict(set), set()
    for address, folder in owners.items():
        namesakes[folder.rpartition("/")[2]].add(folder)
        first = address[len(top) + 1 :].partition("/")[0]
        if len(folder) <= len(top) and YEAR.fullmatch(first):
            years.add(first)
    found = {}
    for address, folder in owners.items():
        if len(namesakes[name := folder.rpartition("/")[2]]) > 1:
            found[address] = f"several folders are called {name}"
        elif len(years) > 1 and len(folder) <= len(top):
            found[address] = f"the folders in {top} could be years or people"
    return found
