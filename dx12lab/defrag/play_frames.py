"""Serving requests frame by frame, with passes of defragmentation between the frames."""

from typing import Any, NamedTuple

import numpy as np

from dx12lab._kernels import inline_kernel, kernel, record
from dx12lab._progress import progress_bar, ticking
from dx12lab.allocators.pools import Allocator, with_more_slots
from dx12lab.allocators.requests import RequestArrays
from dx12lab.allocators.settings import UNLIMITED
from dx12lab.allocators.simulate import Answers, carry_out, in_order, start_serving
from dx12lab.allocators.tlsf import DEFAULT, MIN_MEMORY, MOVING, NONE
from dx12lab.defrag import library_passes as passes
from dx12lab.defrag import play_compact
from dx12lab.defrag.library_passes import COMPACT, Context
from dx12lab.defrag.play_clock import STEPS, Clock, Policy
from dx12lab.model.rows import Integers, Mask, Records

# `planned` and `ended` are ticks.
_MOVE = record("item", "heap", "offset", "planned", "ended")
_CURSOR = record("frame", "done", "logged", "due", "is_running", "is_settled", "lag", "frames")
_FRAMES_PER_CALL = 64


class Played(NamedTuple):
    """Times are ticks of the Clock. `answers` has each request's first place."""

    state: Allocator
    answers: Answers
    moves: Records


class _Game(NamedTuple):
    requests: RequestArrays
    answers: Answers
    operations: Any
    operations_by: Integers  # how many are done by the end of each frame
    first_step: Integers  # the tick after each frame's events
    log: Records
    cursor: Records  # one record
    rank: Any  # scratch, for each block


def play(
    requests: RequestArrays,
    pools: Records,
    segments: Records,
    clock: Clock,
    policy: Policy,
    taken: Mask,
    fixed: Mask,
) -> Played:
    """`taken` says which pools are defragmented, and `fixed` which requests must stay."""
    count = len(requests.size)
    if policy.strategy == "compact":
        pools = pools.copy()
        pools["holds_order"] = pools["no_spare"] = taken
        pools["growth"] = np.where(taken, play_compact.growth(pools), 0)
        # Unless a request names its own strategy, it takes the smallest hole.
        is_left = taken[requests.pool] & (requests.strategy == DEFAULT)
        strategy = np.where(is_left, MIN_MEMORY, requests.strategy).astype(np.int8)
        requests = requests._replace(strategy=strategy)
    state, answers = start_serving(count, pools, segments, places=2)
    items = np.zeros(count, passes.ITEM)
    items["size"], items["alignment"], items["fixed"] = requests.size, requests.alignment, fixed
    limits = policy.most_bytes, UNLIMITED
    rows = np.flatnonzero(taken)
    run = passes.new_context(state, items, answers.node, rows, policy.strategy, limits)

    operations = in_order(requests.start, requests.stop, clock.events)
    events = np.append(requests.start, requests.stop[::-1])[operations]  # ~r counts from the end
    ends = np.append(clock.ends, np.full(policy.frames_in_flight, clock.events))
    cursor = np.zeros(1, _CURSOR)
    cursor["due"], cursor["lag"], cursor["frames"] = NONE, policy.frames_in_flight, clock.played
    game = _Game(
        requests._replace(start=clock.tick(requests.start), stop=clock.tick(requests.stop)),
        answers,
        operations,
        np.searchsorted(events, ends),
        ends + STEPS * np.arange(len(ends)),
        np.empty(2 * count, _MOVE),
        cursor,
        np.empty(2 * len(state.heaps)),
    )
    with progress_bar("Defragmenting", len(ends), "frame") as bar, ticking(bar):
        while (frame := int(cursor["frame"][0])) < len(ends):
            if not run.state.counts[0]:
                run = run._replace(state=with_more_slots(run.state))
            if cursor["logged"][0] + count > len(game.log):
                game = game._replace(log=np.resize(game.log, 2 * len(game.log)))
            _play_frames(run, game, min(frame + _FRAMES_PER_CALL, len(ends)))
            bar.update(int(cursor["frame"][0]) - frame)
    return Played(run.state, answers, game.log[: cursor["logged"][0]])


@kernel
def _play_frames(run: Context, game: _Game, end: int) -> None:
    """Stops early, at a place that it can go on from, when it lacks a slot or room in the log."""
    cursor = game.cursor[0]
    while cursor.frame < end and cursor.logged + len(run.items) <= len(game.log):
        operations = game.operations[cursor.done : game.operations_by[cursor.frame]]
        if len(operations):
            cursor.is_settled = False
            cursor.done += carry_out(run.state, game.requests, game.answers, operations)
            if cursor.done < game.operations_by[cursor.frame]:
                return
        tick = game.first_step[cursor.frame]
        if cursor.due == cursor.frame:
            passes.end_pass(run, tick)
            cursor.due = NONE
        if cursor.due == NONE and cursor.frame < cursor.frames and not cursor.is_settled:
            _plan(run, game, tick + 1)
        cursor.frame += 1


@inline_kernel
def _plan(run: Context, game: _Game, tick: int) -> None:
    """Plan a pass, and log its copies. It ends here, unless it is to stay in flight."""
    cursor, counters = game.cursor[0], run.counters[0]
    is_fresh = not cursor.is_running
    if counters.algorithm == COMPACT:
        play_compact.begin_pass(run, game.rank)
    else:
        if is_fresh:
            passes.begin_run(run)
        passes.begin_pass(run)
    first = cursor.logged
    ended = game.first_step[cursor.frame + cursor.lag] if cursor.lag else tick + 1
    for move in run.moves[: counters.moves]:
        if not run.items[move.item].fixed:
            run.state.arena.nodes[run.node[move.item]].owner = MOVING
            row = game.log[cursor.logged]
            row.item, row.heap, row.offset = move.item, move.heap, move.offset
            row.planned, row.ended = tick, ended
            cursor.logged += 1
    # As with the library's own loop, a pass in which nothing is copied is the last of its run.
    cursor.is_running = cursor.logged > first
    if cursor.is_running and cursor.lag:
        cursor.due = cursor.frame + cursor.lag
    else:
        passes.end_pass(run, tick + 1)
    # If a new run finds nothing, so will the next, until the game does something.
    cursor.is_settled = is_fresh and not counters.moves
    if counters.algorithm != COMPACT:
        for pool in run.pools:
            run.state.pools[pool].holds_order = cursor.is_running
