"""Which rank holds each row of the big tables.

The most used rows are *replicated*: every rank has them, as its first rows, and sums their gradient
with the layers'. Every other row has one owner. A tree is replicated down to subtrees that are
small in both plays and rows, and each of those has one owner. So a whole path lies on one rank.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from seqrec_model.runtime.arrays import Array, compiled
from seqrec_model.tree.structure import NO_BRANCH, Tree

EVERY_RANK = -1
PIECES_PER_RANK = 16
"""No row or subtree that has an owner is more than this fraction of a rank's share."""


@dataclass(frozen=True, eq=False)
class Sharding:
    owners: Array
    """Per row: its rank, or EVERY_RANK."""
    places: Array
    """Per row: its place in the table of a rank that holds it."""
    replicated: int

    @classmethod
    def of(cls, owners: Array) -> Self:
        places, replicated = np.empty(len(owners), np.int32), int((owners == EVERY_RANK).sum())
        for owner in range(EVERY_RANK, owners.max() + 1):
            rows = np.flatnonzero(owners == owner)
            places[rows] = np.arange(len(rows)) + (owner != EVERY_RANK) * replicated
        return cls(owners.astype(np.int16), places, replicated)

    def held(self, rank: int) -> Array:
        """Return the rows in a rank's table, in order."""
        return np.append(
            np.flatnonzero(self.owners == EVERY_RANK), np.flatnonzero(self.owners == rank)
        )


def by_row(popularity: Array, ranks: int) -> Sharding:
    """Indices follow hashes, so taking turns at them evens out the plays."""
    owners = np.arange(len(popularity)) % ranks
    if ranks > 1:
        owners[popularity > popularity.sum() / (4 * PIECES_PER_RANK * ranks)] = EVERY_RANK
    return Sharding.of(owners)


def everywhere(rows: int) -> Sharding:
    return Sharding.of(np.full(rows, EVERY_RANK))


def by_subtree(tree: Tree, popularity: Array, ranks: int) -> Sharding:
    if ranks == 1:
        return Sharding.of(np.zeros(len(tree.children), np.int16))
    shares = _shares(tree.children, popularity / popularity.sum())
    top = shares.max(1) > 1 / (PIECES_PER_RANK * ranks)
    roots = np.flatnonzero(~top & top[tree.node_branch >> 1])
    owners, loads = np.full(len(top), EVERY_RANK, np.int16), np.zeros((ranks, 2))
    for root in roots[np.argsort(-shares[roots].max(1), kind="stable")]:
        rank = np.square(loads + shares[root]).sum(1) - np.square(loads).sum(1)
        loads[rank.argmin()] += shares[root]
        # Nodes are numbered in preorder, so a subtree is a range.
        owners[root : root + round(shares[root, 1] * len(top))] = rank.argmin()
    return Sharding.of(owners)


@compiled
def _shares(children: Array, chances: Array) -> Array:
    """Return each subtree's share of the plays, and of the nodes."""
    shares = np.zeros((len(children), 2))
    for node in range(len(children) - 1, -1, -1):
        shares[node, 1] = 1 / len(children)
        for child in children[node]:
            shares[node, 0] += chances[~child] if child < 0 else shares[child, 0]
            shares[node, 1] += 0 if child < 0 else shares[child, 1]
    return shares


def local_branches(branches: Array, nodes: Sharding) -> Array:
    """Renumber branches for the rank that holds their nodes."""
    local = 2 * nodes.places[branches >> 1] + (branches & 1)
    return np.where(branches == NO_BRANCH, NO_BRANCH, local).astype(np.int32)
