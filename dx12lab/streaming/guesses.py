"""The prefetch policies: which tiles a streamer guesses that it will soon want.

A policy is shown the frames one by one, so it cannot know the future.
"""

from collections import deque
from collections.abc import Iterable
from typing import Any

import numpy as np

from dx12lab._errors import check_choice
from dx12lab.model.rows import Integers
from dx12lab.streaming.layout import TileLayout

POLICIES = ("neighbours", "finer", "camera")
NEEDS_SCENE = 'The policy "camera" needs the scene that the feedback was simulated from'
NO_TILES = np.zeros(0, np.int64)
# A place counts as getting finer for this long after its last step to a finer mip.
_FINER_FRAMES = 20
_AROUND = np.array([(x, y) for y in (-1, 0, 1) for x in (-1, 0, 1) if x or y]).T
_BELOW = np.array([(0, 0), (1, 0), (0, 1), (1, 1)]).T


def checked_policies(prefetch: Any) -> tuple[str, ...]:
    """The policies that the option `prefetch` names. True names those that are best together."""
    if prefetch is None or isinstance(prefetch, bool | np.bool_):
        return ("neighbours", "camera") if prefetch else ()
    if isinstance(prefetch, str):
        prefetch = prefetch.split("+")
    names = list(prefetch) if isinstance(prefetch, Iterable) else [prefetch]
    for name in names:
        check_choice("prefetch policy", name, POLICIES)
    return tuple(name for name in POLICIES if name in names)


class Guesser:
    """`new` holds the tiles that the latest frame began to want, coarse mips first."""

    def __init__(self, layout: TileLayout, policies: Iterable[str]) -> None:
        self._layout, self._policies = layout, tuple(policies)
        self._refined: deque[Integers] = deque(maxlen=_FINER_FRAMES)
        self._wanted = self.new = NO_TILES

    def guess(self, wanted: Integers, in_view_ahead: Integers) -> Integers:
        """Given the next frame's wanted tiles, those to prefetch, in the order of their turns."""
        before, self._wanted = self._wanted, wanted
        self.new = self._in_turn(np.setdiff1d(wanted, before, assume_unique=True))
        near = [NO_TILES]
        if "neighbours" in self._policies:
            near.append(self._neighbours())
        if "finer" in self._policies:
            self._refined.append(self.new[np.isin(self._layout.parents(self.new), before)])
            near.append(self._children(np.intersect1d(np.concatenate(self._refined), wanted)))
        groups = in_view_ahead, np.concatenate(near)  # the first is the likelier
        return np.concatenate([self._in_turn(np.setdiff1d(each, wanted)) for each in groups])

    def _neighbours(self) -> Integers:
        """The eight around each tile in its mip. Feedback does not say which textures wrap."""
        texture, mip, x, y = (each[:, None] for each in self._layout.locate(self._wanted))
        return self._layout.numbers(texture, mip, x + _AROUND[0], y + _AROUND[1])

    def _children(self, tiles: Integers) -> Integers:
        places = self._layout.locate(tiles)
        texture, mip, x, y = (each[places[1] > 0, None] for each in places)
        return self._layout.numbers(texture, mip - 1, 2 * x + _BELOW[0], 2 * y + _BELOW[1])

    def _in_turn(self, tiles: Integers) -> Integers:
        return tiles[np.argsort(-self._layout.locate(tiles)[1], kind="stable")]
