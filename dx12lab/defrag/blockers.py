"""Why idle bytes are still there after a defragmentation."""

from typing import NamedTuple

import numpy as np

from dx12lab.defrag.bounds import options
from dx12lab.defrag.rebuild import rebuilt_bound
from dx12lab.defrag.spaces import Space
from dx12lab.model.allocator_schema import OBSTACLES


class Account(NamedTuple):
    """Of one pool. The values of `idle` add up to its heap bytes less its live bytes."""

    lower_bound: int
    byte_bound: int
    idle: dict[str, int]


def account_for(space: Space, final: int, *, rebuilt: bool, had_goal: bool) -> Account:
    """Climb from the live bytes to the `final` heap bytes, and name each step.

    An obstacle is charged with what it adds to the lower bound, so a pinned resource in a heap
    that must stay anyway costs nothing.
    """
    live, nothing = int(space.live.sum()), np.zeros(len(space.size), bool)
    if rebuilt:
        levels = {"remainder": live}
    else:
        unhindered = options(space, nothing)
        levels = {"remainder": unhindered.byte_bound, "sizes": unhindered.lower_bound}
    for code, reason in enumerate(OBSTACLES):
        if (space.obstacle == code).any():
            fixed = space.obstacle <= code
            levels[reason] = (
                rebuilt_bound(space, fixed) if rebuilt else options(space, fixed).lower_bound
            )
    bound = min(max(levels.values()), final)
    levels["goal" if had_goal else "strategy"] = final
    heights = np.minimum(np.maximum.accumulate([live, *levels.values()]), final)
    idle = dict(zip(levels, np.diff(heights).tolist(), strict=True))
    return Account(bound, min(levels["remainder"], final), {k: v for k, v in idle.items() if v})
