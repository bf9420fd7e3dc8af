"""The pool's slots, in heaps that exist only while one of their slots is taken."""

from dx12lab.streaming.kernels import step
from dx12lab.streaming.state import State


@step
def unclaimed_slots(state: State) -> int:
    """Slots that are free, or will be once the frames in flight have finished."""
    now = state.now[0]
    return state.rules[0].capacity - (now.issued - now.evicted)


@step
def free_slots(state: State) -> int:
    now = state.now[0]
    return state.rules[0].capacity - (now.issued - now.freed)


@step
def retire_slot(state: State, stay: int) -> None:
    now = state.now[0]
    state.retiring[now.evicted % len(state.retiring)] = stay
    now.evicted += 1


@step
def free_retired_slots(state: State) -> None:
    """Free the slots that no frame in flight can still sample."""
    now, rules = state.now[0], state.rules[0]
    while now.freed < now.evicted:
        stay = state.stays[state.retiring[now.freed % len(state.retiring)]]
        if now.frame < stay.stop + rules.frames_in_flight:
            break
        now.freed += 1
        heap = stay.slot // rules.tiles_per_heap
        state.taken[stay.slot] = False
        state.heap_use[heap] -= 1
        if not state.heap_use[heap]:
            now.heap_slots -= _heap_size(state, heap)


@step
def claim_slots(state: State, count: int) -> None:
    """Take `count` free slots into `state.scratch`: the lowest of existing heaps, then new ones."""
    now, claimed = state.now[0], 0
    for heap in range(now.heaps_ever):
        if state.heap_use[heap]:
            claimed = _fill_heap(state, heap, claimed, count)
    heap = 0
    while claimed < count:
        if not state.heap_use[heap]:
            claimed = _fill_heap(state, heap, claimed, count)
            now.heap_slots += _heap_size(state, heap)
            now.heaps_ever = max(now.heaps_ever, heap + 1)
        heap += 1


@step
def _fill_heap(state: State, heap: int, claimed: int, count: int) -> int:
    more = min(count - claimed, _heap_size(state, heap) - state.heap_use[heap])
    slot = heap * state.rules[0].tiles_per_heap
    for index in range(claimed, claimed + more):
        while state.taken[slot]:
            slot += 1
        state.taken[slot] = True
        state.scratch[index] = slot
    state.heap_use[heap] += more
    return claimed + more


@step
def _heap_size(state: State, heap: int) -> int:
    """The last heap is smaller where the pool is not a whole number of them."""
    rules = state.rules[0]
    return min(rules.tiles_per_heap, rules.slots - heap * rules.tiles_per_heap)
