"""Direct3D's aliasing rules, applied to one step after another.

The rules are those of Microsoft's pages "ID3D12Device::CreatePlacedResource" (the two models, and
initialisation) and "Memory Aliasing and Data Inheritance". Shared bytes are cut into cells, each
of which remembers who holds it: who was activated last in the simple model, and who was used last
in the advanced one.
"""

from dx12lab._kernels import kernel
from dx12lab.heaps.hazards.state import (
    ACTIVE,
    DEFINED,
    DISCARDED,
    FRESH,
    INACTIVE,
    LOST,
    MISSING_BARRIER,
    NEW,
    OVERWRITTEN,
    RETIRED,
    UNBARRIERED,
    UNDEFINED,
    UNINITIALISED,
    Cells,
    Pieces,
    Users,
    Verdicts,
)
from dx12lab.heaps.hazards.steps import (
    ACTIVATE,
    ARRIVE,
    DEFINE,
    DISCARD,
    FLUSH,
    READ,
    REMAP,
    RETIRE,
    WRITE,
    Steps,
)
from dx12lab.model.rows import Integers


@kernel()
def judge(
    begin: int,
    end: int,
    advanced: bool,
    steps: Steps,
    call: Integers,
    users: Users,
    pieces: Pieces,
    cells: Cells,
    verdicts: Verdicts,
) -> None:
    """Judge steps `begin` to `end`. `call` tells ExecuteCommandLists calls apart."""
    for step in range(begin, end):
        user, action = steps.user[step], steps.action[step]
        if action == REMAP:
            users.ready[user] = False
            continue
        if action in (RETIRE, FLUSH):
            users.flushed[user] = step  # the last entry, -1, stands for every user
            if action == RETIRE:
                users.state[user] = RETIRED
            continue
        if action == ACTIVATE and advanced:
            users.fenced[user], users.ready[user] = step, False
            continue

        shares = users.shared_from[user] <= steps.event[step]
        alone = users.state[user] == NEW and not shares
        takes = advanced or alone or action in (ACTIVATE, ARRIVE)
        rival, spoiler, unfenced = _visit(step, takes, steps, call, users, pieces, cells)
        verdicts.cause[step] = rival
        if not takes and (rival >= 0 or users.state[user] != ACTIVE):
            verdicts.kind[step] = LOST if rival >= 0 and users.state[user] != NEW else INACTIVE
            continue
        users.state[user] = ACTIVE
        if action == ACTIVATE or rival >= 0:
            users.ready[user] = False
        if spoiler >= 0:
            users.content[user], users.spoilt_at[user] = OVERWRITTEN, spoiler
        elif rival >= 0:
            users.content[user] = DEFINED  # inherited
        if action == ACTIVATE:
            continue

        if action == ARRIVE:
            users.ready[user], users.content[user] = True, DEFINED
        elif advanced and unfenced >= 0:
            verdicts.kind[step], verdicts.cause[step] = MISSING_BARRIER, unfenced
            users.ready[user], users.content[user] = True, DEFINED  # one fault, one hazard
        else:
            _use(step, user, action, shares, users, verdicts)
            if alone and not advanced and not verdicts.kind[step]:
                verdicts.kind[step] = UNBARRIERED


@kernel()
def _use(step: int, user: int, action: int, shares: bool, users: Users, verdicts: Verdicts) -> None:
    """A use of memory that the user holds: is it initialised, and is its content defined?"""
    content = users.content[user]
    if action == DISCARD:
        users.ready[user], users.content[user], users.spoilt_at[user] = True, DISCARDED, step
    elif action == DEFINE:
        users.ready[user], users.content[user] = True, DEFINED
    elif users.is_target[user] and not users.ready[user]:
        verdicts.kind[step] = UNINITIALISED
        users.ready[user], users.content[user] = True, DEFINED
    elif action == WRITE:
        users.content[user] = DEFINED
    elif action == READ:
        # What has memory to itself, or a known layout, may have been filled by the CPU.
        if content == FRESH and (not shares or users.lineage[user] == 0):
            users.content[user] = DEFINED
        elif content != DEFINED:
            verdicts.kind[step], verdicts.cause[step] = UNDEFINED, users.spoilt_at[user]


@kernel()
def _visit(
    step: int, takes: bool, steps: Steps, call: Integers, users: Users, pieces: Pieces, cells: Cells
) -> tuple[int, int, int]:
    """Look at who else holds the user's cells, and take them if `takes`.

    Returns the steps at which others took them, each -1 if there is none: the first of all, one
    whose data cannot be inherited, and one with no barrier since.
    """
    user, event = steps.user[step], steps.event[step]
    rival = spoiler = unfenced = -1
    fenced = max(users.fenced[user], users.flushed[-1])
    for piece in range(pieces.bounds[user], pieces.bounds[user + 1]):
        if not pieces.start[piece] <= event < pieces.stop[piece]:
            continue
        for cell in range(pieces.first[piece], pieces.last[piece]):
            taken = cells.taken_at[cell]
            # Memory that was released before this piece got it is reused, not aliased.
            if cells.held_until[cell] > pieces.mapped[piece] and steps.user[taken] != user:
                other = steps.user[taken]
                rival = taken if rival < 0 else min(rival, taken)
                if users.lineage[user] < 0 or users.lineage[user] != users.lineage[other]:
                    spoiler = max(spoiler, taken)
                if call[taken] == call[step] and max(fenced, users.flushed[other]) < taken:
                    unfenced = max(unfenced, taken)
            if takes:
                cells.taken_at[cell], cells.held_until[cell] = step, pieces.stop[piece]
    return rival, spoiler, unfenced
