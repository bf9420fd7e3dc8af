"""`defragment` against the real D3D12MA 3.2.0, on invented workloads."""

import numpy as np
import pandas as pd
import pytest

import dx12lab
from dx12lab.defrag.spaces import survey
from tests.defrag.audit import audit
from tests.defrag.reference import cases
from tests.support import DATA

SUBSET = cases(DATA / "d3d12ma/defrag")


@pytest.fixture(scope="module")
def all_cases(shared):
    found = cases(shared / "reference/d3d12ma/defrag")
    assert len(found) == 12
    return found


def check_runs(case):
    state = case.replayed()
    assert state.failures == 0
    keys = dx12lab.table(state, "resource")["key"].astype(int)
    for run in case.runs.itertuples():
        size, count = run.max_bytes_per_pass, run.max_allocations_per_pass
        plan = dx12lab.defragment(
            state,
            strategy=run.algorithm.lower(),
            max_bytes_per_pass=size or None,
            max_moves_per_pass=count or None,
            block_order=case.block_order(),
        )
        assert plan.exact == 1
        assert (plan.passes, plan.move_count, plan.sizes["rebind"], plan.copied_bytes) == (
            *(run.passes, run.allocations_moved),
            *(run.distinct_allocations_moved, run.bytes_moved),
        ), (case.name, run)
        assert (plan.heaps_released, plan.final_heap_bytes) == (
            run.heaps_freed,
            run.final_block_bytes,
        )
        suffix = f"_limit_{size >> 20}mib_{count}" if size or count else ""
        if (recorded := case.folder / f"moves_{run.algorithm.lower()}{suffix}.csv.gz").exists():
            moves, real = dx12lab.table(dx12lab.moves(plan), "move"), pd.read_csv(recorded)
            np.testing.assert_array_equal(keys[moves["resource"]], real["id"])
            np.testing.assert_array_equal(moves["pass"], real["pass"])
            for ours, theirs in (("source", "src"), ("destination", "dst")):
                blocks = real["pool"] + "/" + real[f"{theirs}_block"].astype(str)
                np.testing.assert_array_equal(moves[f"{ours}_key"], blocks)
                np.testing.assert_array_equal(moves[f"{ours}_offset"], real[f"{theirs}_offset"])
    return len(case.runs)


def test_moves_equal_those_in_the_repository():
    assert sum(map(check_runs, SUBSET)) == 9


def test_every_move_and_statistic_equals_the_librarys(all_cases):
    assert sum(map(check_runs, all_cases)) == 45


def check_compact(chosen):
    """Bytes copied at the bound, and for the library's best saving, beside the library's."""
    copied = []
    for case in chosen:
        state, (saving, theirs) = case.with_true_alignments(), case.library_best()
        most = dx12lab.defragment(state)
        assert most.final_heap_bytes == most.lower_bound_bytes == case.facts["lower_bound_bytes"]
        assert most.copied_bytes >= case.facts["min_bytes_moved_at_bound"]
        same = dx12lab.defragment(state, target_bytes=saving)
        assert same.released_bytes >= saving
        audit(state, most)
        audit(state, same)
        copied.append((most.copied_bytes, same.copied_bytes, theirs))
    return np.array(copied).T


def test_compact_beats_the_library_in_the_repository():
    most, same, theirs = check_compact(SUBSET)
    assert most.sum() < theirs.sum()
    assert (same < 0.75 * theirs).all()


def test_compact_beats_the_library(all_cases):
    most, same, theirs = check_compact(all_cases)
    assert most.sum() <= 0.94 * theirs.sum()
    assert np.exp(np.log(same / theirs).mean()) <= 0.78


def test_inferred_alignments_are_never_below_the_true_ones(all_cases):
    for case in all_cases:
        inferred, true = (
            survey(state, state["resource_pinned"].values, None, False).spaces
            for state in (case.dump(), case.with_true_alignments())
        )
        for guessed, known in zip(inferred, true, strict=True):
            np.testing.assert_array_equal(guessed.offset, known.offset)
            assert (guessed.alignment >= known.alignment).all()


@pytest.mark.parametrize(
    ("start", "equal", "error"),
    [("dump", 35, 0.1), pytest.param("replayed", 36, 0.026, marks=pytest.mark.slow)],
)
def test_with_less_to_go_on_the_forecast_is_close(all_cases, start, equal, error):
    same_end = []
    for case in all_cases:
        state = getattr(case, start)()
        for run in case.runs.head(3).itertuples():
            plan = dx12lab.defragment(state, strategy=run.algorithm.lower())
            same_end.append(plan.final_heap_bytes == run.final_block_bytes)
            assert plan.copied_bytes == pytest.approx(
                run.bytes_moved, rel=0 if plan.exact else error
            )
            assert plan.verdict.startswith("Approximately") == (not plan.exact)
            assert ("not recorded" in plan.simulated) == (start == "dump")
    assert (sum(same_end), len(same_end)) == (equal, 36)
