"""A tree of bytes that is built once, and then weighed at any moment."""

import heapq
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dx12lab._units import counted
from dx12lab.model.rows import Integers, Mask, distinct, stable_order, sum_by, take, texts

ROLES = ("segment", "group", "resource", "padding", "idle", "aliased", "rest", "others")
#: In a path, the parts that were merged because they are small.
OTHERS = "…"
_MOST_CHILDREN = 40
_LEAST_SHARE = 0.01  # of the parent


class Pieces(NamedTuple):
    """Bytes for some nodes, which may repeat."""

    node: Integers
    size: Integers  # in a diff, growth
    resource: Integers | None = None  # whose they are, as positions


@dataclass
class Part:
    """A node with its figures. `size` is `up` less `down`, and the sum of its children's."""

    parent: int  # a position among the parts
    path: tuple[str, ...]
    label: str
    role: str
    up: int
    down: int
    count: int  # of resources
    padding: int  # of all that lies under it
    found: int  # what the search found of `up` and `down`; -1 if it found nothing here
    is_selected: bool
    resource: int = -1  # a position
    has_more: bool = False  # it has children that were not listed

    @property
    def size(self) -> int:
        return self.up - self.down


class Tree:
    """Node 0 is the root. Add all nodes, parents first, before asking for any parts."""

    def __init__(self) -> None:
        self._chunks = [(np.array([-1]), texts([""]), np.array([0]), np.array([-1]))]
        self._count = 1

    def add(self, parent: Any, codes: Any, names: NDArray[Any], role: str = "group") -> Integers:
        """For each row, the node called `names[code]` under its parent."""
        width = max(len(names), 1)
        node, pairs = distinct(np.atleast_1d(np.asarray(parent, np.int64) * width + codes))
        code = pairs % width
        resource = code if role == "resource" else np.full(len(code), -1)
        roles = np.full(len(code), ROLES.index(role))
        self._chunks.append((pairs // width, names[code], roles, resource))
        self._count += len(pairs)
        return node + self._count - len(pairs)

    def add_one(self, parent: Integers, name: str, role: str) -> Integers:
        return self.add(parent, 0, texts([name]), role)

    def add_paths(self, parent: Integers, codes: Integers, paths: list[list[str]]) -> Integers:
        """For each row, the end of the chain `paths[code]`. Chains share their beginnings."""
        width = max(len(paths), 1)
        row, pairs = distinct(parent * width + codes)
        ends, own = pairs // width, [paths[at] for at in (pairs % width).tolist()]
        lengths = np.array([len(each) for each in own])
        for depth in range(lengths.max(initial=0)):
            longer = np.flatnonzero(lengths > depth)
            names = texts([own[at][depth] for at in longer.tolist()])
            ends[longer] = self.add(ends[longer], *distinct(names))
        return ends[row]

    @cached_property
    def _nodes(self) -> tuple[NDArray[Any], ...]:
        return tuple(map(np.concatenate, zip(*self._chunks, strict=True)))

    @cached_property
    def _by_parent(self) -> tuple[Integers, Integers]:
        parent = self._nodes[0][1:]
        ends = np.cumsum(np.bincount(parent, minlength=self._count))
        return stable_order(parent) + 1, np.append(0, ends)

    def children(self, node: int) -> Integers:
        order, starts = self._by_parent
        return order[starts[node] : starts[node + 1]]

    def same_path(self, twin: "Tree", path: Sequence[str]) -> list[str]:
        """A path of a tree that differs only in labels, in this one's; none if it is no twin."""
        if not np.array_equal(self._nodes[0], twin._nodes[0]):
            return []
        node, labels = 0, []
        for label in path:
            children = self.children(node)
            if not len(alike := children[twin._nodes[1][children] == label]):
                break
            node = alike[0]
            labels.append(self._nodes[1][node])
        return labels

    def totals(self, nodes: Sequence[Integers], values: Sequence[Any]) -> Integers:
        """For each node, the values of all that lies under it."""
        totals, stop = np.zeros(self._count, np.int64), self._count
        for at, each in zip(nodes, values, strict=True):
            np.add.at(totals, at, np.asarray(each, np.int64))
        for parent, *_ in self._chunks[:0:-1]:
            start = stop - len(parent)
            totals[:start] += sum_by(parent, totals[start:stop], start)
            stop = start
        return totals

    def parts(
        self,
        pieces: Sequence[Pieces],
        *,
        focus: Sequence[str] = (),
        found: Mask | None = None,
        selected: Mask | None = None,
        most: int = 500,
    ) -> list[Part]:
        """About `most` parts, parents first and the largest first, with most detail at `focus`.

        `found` and `selected` are masks of resources. The first part is the root.
        """
        return _Pruning(self, self._figures(pieces, found, selected), tuple(focus)).parts(most)

    def _figures(
        self, pieces: Sequence[Pieces], found: Mask | None, selected: Mask | None
    ) -> dict[str, Integers]:
        """For every node. A figure that does not apply is left out."""
        nodes = [each.node for each in pieces]
        figures = {"up": self.totals(nodes, [each.size.clip(0) for each in pieces])}
        if any(each.size.min(initial=0) < 0 for each in pieces):
            figures["down"] = self.totals(nodes, [(-each.size).clip(0) for each in pieces])
        is_there = (self._nodes[3] >= 0) & (figures["up"] + figures.get("down", 0) > 0)
        figures["count"] = self.totals([np.flatnonzero(is_there)], [1])
        padding = np.flatnonzero(self._nodes[2] == ROLES.index("padding"))
        figures["padding"] = self.totals([padding], [figures["up"][padding]])
        for name, mask in (("hits", found), ("selected", selected)):
            if mask is not None:
                owned = [
                    (each, take(mask, each.resource, False))
                    for each in pieces
                    if each.resource is not None
                ]
                chosen = [each.node[rows] for each, rows in owned]
                figures[name] = self.totals(chosen, [1] * len(chosen))
                if name == "hits":
                    sizes = [abs(each.size[rows]) for each, rows in owned]
                    figures["found"] = self.totals(chosen, sizes)
        return figures


class _Pruning:
    """Opens the widest part again and again, so that the cost follows what can be seen."""

    def __init__(self, tree: Tree, figures: dict[str, Integers], focus: tuple[str, ...]) -> None:
        self._tree, self._figures, self._focus = tree, figures, focus
        _, self._label, self._role, self._resource = tree._nodes
        self._width = figures["up"] + figures.get("down", 0)
        self._parts: list[Part] = []
        self._closed: list[tuple[float, int, Integers]] = []

    def parts(self, most: int) -> list[Part]:
        self._add_nodes(-1, np.array([0]))
        while self._closed and (len(self._parts) < most or self._closed[0][0] == -np.inf):
            self._open(*heapq.heappop(self._closed)[1:])
        return self._parts

    def _open(self, at: int, nodes: Integers) -> None:
        part, width = self._parts[at], self._width[nodes]
        part.has_more = False
        if part.role != "others":  # whose nodes are in order already
            order = stable_order(width.max() - width)
            nodes, width = nodes[order], width[order]
        is_kept = width >= _LEAST_SHARE * width.sum()
        is_kept[: _MOST_CHILDREN if part.role == "others" or not is_kept[0] else 0] = True
        is_kept[_MOST_CHILDREN:] = False
        # Segments, idle space and the like are never merged, nor is the way to the focus.
        is_kept |= ~np.isin(self._role[nodes], (ROLES.index("group"), ROLES.index("resource")))
        if part.path == self._focus[: len(part.path)] and part.path != self._focus:
            is_next = self._label[nodes] == self._focus[len(part.path)]
            is_kept |= is_next & (self._resource[nodes] < 0)
        if len(nodes) - is_kept.sum() == 1:
            is_kept[:] = True
        self._add_nodes(at, nodes[is_kept])
        if len(rest := nodes[~is_kept]):
            sums = {name: int(each[rest].sum()) for name, each in self._figures.items()}
            label = counted(len(rest), "other")
            self._add(_part(at, (*part.path, OTHERS), label, "others", sums), rest)

    def _add_nodes(self, parent: int, nodes: Integers) -> None:
        # A path names no merged part on the way, since what is merged differs between moments.
        above = tuple(e for e in self._parts[parent].path if e != OTHERS) if parent >= 0 else ()
        for node in nodes.tolist():
            figures = {name: int(each[node]) for name, each in self._figures.items()}
            label = self._label[node]
            path = (*above, label) if parent >= 0 else ()
            part = _part(parent, path, label, ROLES[self._role[node]], figures)
            part.resource = int(self._resource[node])
            children = self._tree.children(node)
            self._add(part, children[self._width[children] > 0])

    def _add(self, part: Part, children: Integers) -> None:
        if len(children):
            part.has_more = True
            heapq.heappush(self._closed, (-self._urgency(part), len(self._parts), children))
        self._parts.append(part)

    def _urgency(self, part: Part) -> float:
        focus = self._focus
        if part.path == focus[: len(part.path)]:
            return np.inf
        named = tuple(each for each in focus if each != OTHERS)
        width = float(part.up + part.down)
        # What is merged is opened late, and what is outside the focus last.
        width /= 100 ** part.path.count(OTHERS)
        return width if part.path[: len(named)] == named else -1 / width


def _part(parent: int, path: tuple[str, ...], label: str, role: str, sums: dict[str, int]) -> Part:
    up, down, count, padding = (sums.get(n, 0) for n in ("up", "down", "count", "padding"))
    found = sums["found"] if sums.get("hits") else -1
    return Part(
        parent, path, label, role, up, down, count, padding, found, bool(sums.get("selected"))
    )
