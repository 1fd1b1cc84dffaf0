"""Hold out validation rows so that no text, near copy or group of rows lies on both sides."""

import math
import random
from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence, Set
from dataclasses import dataclass

from alberti.data.copies import NearCopies, fingerprint, sketch
from alberti.data.example import Example
from alberti.errors import DataError

# Texts that are all alike, such as filled-in forms, must still be split. So near copies join no
# more than this share of the rows.
LARGEST_CLUSTER = 0.2


def split(
    examples: Sequence[Example],
    strata: Sequence[Hashable],
    *,
    size: int,
    seed: int,
    train_only: Set[int] = frozenset(),
    preferred: Set[int] = frozenset(),
    near: bool = True,
) -> tuple[list[int], list[int]]:
    """Return the sorted indices of (train, valid), with `size` rows in valid if that can be.

    The rules, strongest first:

    1. Rows linked by a fingerprint, a group or being `near` copies stay together. Every stratum
       keeps a row in train. The rows in `train_only` stay in train.
    2. Every stratum gets a row in valid, even beyond `size`, up to half of the data.
    3. Valid has `size` rows, and each stratum its proportional share of them.
    4. The rows in `preferred` go to valid before others do.
    """
    clusters = [
        _Cluster(rows, Counter(strata[row] for row in rows))
        for rows in linked_rows(examples, near=near)
        if train_only.isdisjoint(rows)
    ]
    valid = _Holdout(Counter(strata), size)
    random.Random(seed).shuffle(clusters)
    # The sort is stable, so the clusters that fit stay in random order.
    clusters.sort(key=lambda cluster: (valid.excess(cluster), preferred.isdisjoint(cluster.rows)))

    # One cluster for each stratum. Rows of strata that valid already has come along as
    # passengers; limiting them stops one rare row from taking a huge group out of training.
    limit, seats = max(size, len(examples) // 2), size
    for cluster in clusters:
        passengers = sum(n for stratum, n in cluster.counts.items() if valid.counts[stratum])
        fits = passengers <= seats and len(valid.rows) + len(cluster.rows) <= limit
        if passengers < len(cluster.rows) and fits and valid.offer(cluster):
            seats -= passengers

    # Each stratum's share.
    for cluster in clusters:
        if len(valid.rows) + len(cluster.rows) <= size and not valid.excess(cluster):
            valid.offer(cluster)

    # Some shares cannot be filled. Make up the size with what upsets the proportions least.
    if len(valid.rows) < size:
        for cluster in sorted(clusters, key=valid.excess):
            comes_nearer = len(cluster.rows) < 2 * (size - len(valid.rows))
            if comes_nearer or not valid.rows:
                valid.offer(cluster)

    if not valid.rows:
        raise DataError(
            f"No row of the {len(examples):,} can be held out for validation: every label must "
            "keep a row for training, and rows that share a text or a group must stay together. "
            "Give validation data with --valid, or add more distinct rows or groups."
        )
    return [row for row in range(len(examples)) if row not in valid.rows], sorted(valid.rows)


@dataclass(frozen=True, slots=True)
class _Cluster:
    """Rows that must stay together, and how many of them each stratum has."""

    rows: list[int]
    counts: Counter[Hashable]


class _Holdout:
    """The validation side, as it fills."""

    def __init__(self, totals: Counter[Hashable], size: int) -> None:
        self.rows: set[int] = set()
        self.counts = Counter(dict.fromkeys(totals, 0))
        self._totals = totals
        self._shares: dict[Hashable, int] = {}
        # Carrying each remainder to the next stratum makes the rounded shares add up to `size`.
        remainder, everything = 0, totals.total()
        for stratum, total in totals.items():
            share, remainder = divmod(total * size + remainder, everything)
            self._shares[stratum] = max(share, 1)

    def excess(self, cluster: _Cluster) -> int:
        """Count the rows by which the cluster would overfill its strata's shares."""
        return sum(
            max(0, self.counts[stratum] + count - self._shares[stratum])
            for stratum, count in cluster.counts.items()
        )

    def offer(self, cluster: _Cluster) -> bool:
        """Take the cluster, unless it is here already or holds a stratum's last training rows."""
        if cluster.rows[0] in self.rows or any(
            self.counts[stratum] + count == self._totals[stratum]
            for stratum, count in cluster.counts.items()
        ):
            return False
        self.rows.update(cluster.rows)
        self.counts.update(cluster.counts)
        return True


def linked_rows(examples: Sequence[Example], *, near: bool = True) -> list[list[int]]:
    """Partition the rows into those joined by any chain of copies or groups."""
    parent, sizes = list(range(len(examples))), [1] * len(examples)  # a union-find forest

    def root(row: int) -> int:
        while parent[row] != row:
            parent[row] = parent[parent[row]]
            row = parent[row]
        return row

    def join(row: int, other: int, largest: float = math.inf) -> None:
        own, theirs = root(row), root(other)
        if own != theirs and sizes[own] + sizes[theirs] <= largest:
            parent[own] = theirs
            sizes[theirs] += sizes[own]

    first: dict[tuple[str, str], int] = {}  # the first row with each text, group or sketch
    for row, example in enumerate(examples):
        join(row, first.setdefault(("text", fingerprint(example)), row))
        if example.group:
            join(row, first.setdefault(("group", example.group), row))

    sketches = [*map(sketch, examples if near else ())]
    copies = NearCopies(sketches)
    for row, own in enumerate(sketches):
        first.setdefault(("sketch", own), row)
    for row, own in enumerate(sketches):
        for other in sorted(first["sketch", each] for each in copies.of(own)):
            join(row, other, LARGEST_CLUSTER * len(examples))

    members = defaultdict(list)
    for row in range(len(examples)):
        members[root(row)].append(row)
    return list(members.values())
