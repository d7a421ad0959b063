"""Limit torch's threads for work that comes in small pieces.

Threads meet after every operation. With little work between meetings they gain nothing, and on a
busy machine each meeting waits for the scheduler, which can cost a factor of ten.
"""

from collections.abc import Iterator
from contextlib import contextmanager

import torch


@contextmanager
def at_most_threads(most: int) -> Iterator[None]:
    before = torch.get_num_threads()
    torch.set_num_threads(max(1, min(before, most)))
    try:
        yield
    finally:
        torch.set_num_threads(before)
