"""`aliasing` against the rules applied to one byte at a time."""

from itertools import combinations

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dx12lab import aliasing
from tests.heaps.histories import EVENTS, bytes_of, history, is_live, placements

CALLS = {
    "barrier": ("barrier", "legacy"),
    "flush": ("barrier", "legacy"),
    "clear": ("initialise", "clear"),
    "discard": ("initialise", "discard"),
    "write": ("write", "use"),
    "read": ("read", "use"),
}
STEPS = 24


def meet(one, two, until):
    """Whether two rows have shared a byte by then."""
    together = any(is_live(one, event) and is_live(two, event) for event in range(until + 1))
    return together and bool(bytes_of(one) & bytes_of(two))


@settings(max_examples=150)
@given(placements())
def test_groups_are_the_sets_that_overlaps_connect(rows):
    sets = [{index} for index in range(len(rows))]
    for one, two in combinations(range(len(rows)), 2):
        if meet(rows[one], rows[two], EVENTS):
            for member in (joined := sets[one] | sets[two]):
                sets[member] = joined

    def saved(members):
        moments = ([rows[m] for m in members if is_live(rows[m], e)] for e in range(EVENTS))
        return max(
            sum(row[2] for row in live) - len(set().union(*map(bytes_of, live))) for live in moments
        )

    result = aliasing(history(rows))
    group = result["placement_group"].values
    found = {
        frozenset((group == id_).nonzero()[0].tolist()): result["group_saved_bytes"].values[id_]
        for id_ in result["group"].values
    }
    assert found == {frozenset(each): saved(each) for each in sets if len(each) > 1}
    assert result.attrs["saved_bytes"] == saved(range(len(rows)))


@st.composite
def programs(draw):
    """A few resources, most of them long-lived, and a call at each event."""
    rows, kinds, calls = [], [], []
    for _ in range(draw(st.integers(2, 4))):
        start, stop = draw(st.sampled_from([(0, STEPS), (0, STEPS), (0, 10), (6, 18), (10, STEPS)]))
        rows.append((0, draw(st.integers(0, 6)), draw(st.integers(1, 6)), start, stop))
        kinds.append(draw(st.sampled_from(["target", "texture", "buffer"])))
    index = 0
    for event in range(STEPS):
        if draw(st.integers(0, 2)) == 0:
            index = draw(st.integers(0, len(rows) - 1))
        if is_live(rows[index], event):
            calls.append((event, draw(st.sampled_from([*CALLS, "barrier", "read"])), index))
    return rows, kinds, calls, draw(st.integers(1, STEPS))


def by_the_book(rows, kinds, calls, submission, model):
    """The events of the offending uses, each with its kind."""
    holder, active, ready, content, barriers, hazards = {}, set(), set(), {}, [], {}
    for event, call, me in calls:
        if call == "flush" or (call == "barrier" and model == "advanced"):
            barriers.append((event, me if call == "barrier" else None))
            ready -= {me} if call == "barrier" else set()
            continue
        held = (holder[byte] for byte in bytes_of(rows[me]) if byte in holder)
        rivals = {(who, when) for who, when in held if who != me and rows[who][4] > rows[me][3]}
        shares = any(meet(rows[me], row, event) for who, row in enumerate(rows) if who != me)
        if model == "simple" and call != "barrier":
            if me not in active and shares:
                hazards[event] = "inactive"
                continue
            if rivals:
                hazards[event] = "lost_memory"
                continue
        active.add(me)
        holder |= dict.fromkeys(bytes_of(rows[me]), (me, event))
        if rivals:
            inherits = all(kinds[who] == kinds[me] == "buffer" for who, _ in rivals)
            content[me] = "defined" if inherits else "undefined"
        if rivals or call == "barrier":
            ready.discard(me)
        if call == "barrier":
            continue
        unfenced = model == "advanced" and any(
            when // submission == event // submission
            and not any(at > when and after in (None, me) for at, after in barriers)
            for _, when in rivals
        )
        if unfenced:
            hazards[event] = "missing_barrier"
        elif call in ("write", "read") and kinds[me] == "target" and me not in ready:
            hazards[event] = "uninitialised"
        elif call == "read":
            never_written = "undefined" if shares and kinds[me] != "buffer" else "defined"
            if content.get(me, never_written) == "undefined":
                hazards[event] = "undefined_read"
                continue
        ready.add(me)
        content[me] = "undefined" if call == "discard" and not unfenced else "defined"
    return hazards


def judged(rows, kinds, calls, submission, model):
    capture = history(
        rows,
        heap_sizes=[12],
        events=STEPS,
        resource={
            "kind": ["buffer" if kind == "buffer" else "texture2d" for kind in kinds],
            "flags": [int(kind == "target") for kind in kinds],
        },
        event={"submission": [event // submission for event in range(STEPS)]},
        access={
            "event": [event for event, _, _ in calls],
            "resource": [-1 if call == "flush" else 100 + 2 * me for _, call, me in calls],
            "kind": [CALLS[call][0] for _, call, _ in calls],
            "op": [CALLS[call][1] for _, call, _ in calls],
        },
    )
    result = aliasing(capture, model=model)
    return dict(zip(result["hazard_event"].values, result["hazard_kind"].values, strict=True))


@pytest.mark.parametrize("model", ["simple", "advanced"])
@settings(max_examples=150)
@given(programs())
def test_hazards_agree_with_the_rules_applied_to_each_byte(model, program):
    found, expected = judged(*program, model), by_the_book(*program, model)
    assert found.keys() == expected.keys()
    for event, kind in found.items():
        if kind == "early_initialisation":  # a closer description of one of these
            assert expected[event] in ("inactive", "lost_memory", "missing_barrier")
        else:
            assert kind == expected[event]


@pytest.mark.parametrize("model", ["simple", "advanced"])
@given(programs(), st.data())
def test_correct_aliasing_gets_no_finding(model, program, data):
    rows, kinds, _, submission = program
    calls = []
    for start in range(0, STEPS, 4):
        me = data.draw(st.integers(0, len(rows) - 1))
        if is_live(rows[me], start) and is_live(rows[me], start + 3):
            recipe = ("barrier", data.draw(st.sampled_from(["clear", "discard"])), "write", "read")
            calls += [(start + step, call, me) for step, call in enumerate(recipe)]
    assert judged(rows, kinds, calls, submission, model) == {}
