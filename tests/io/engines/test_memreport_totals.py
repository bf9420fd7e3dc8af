"""Totals that cannot be taken at their word: cut off, defined otherwise, or less than the rows."""

import re

import pytest

import dx12lab
from dx12lab.capture.lists import VIDEO_MEMORY, build_list
from dx12lab.reports.growth_text import diff_text
from dx12lab.reports.markdown import diff_markdown
from tests.io.engines.test_memreport import POOL, TEXTURES
from tests.lists import COMMAND_LINE, memreport, quietly
from tests.support import MIB

CATEGORIES = f"{COMMAND_LINE}\nRHI resource memory (not tracked)\n100.000MB total\n"
GROWTH = {"rule": [{"max_growth": "1 GiB"}]}


def status(capture, budget, *baseline):
    return dx12lab.check(capture, budget, *baseline)["rule_status"].item()


@pytest.mark.parametrize(
    "text",
    [
        CATEGORIES,
        f"{CATEGORIES}Tracked RHIRes",
        CATEGORIES + POOL,
        memreport([("A", 8)], unlisted=9, transient=50).partition("Non-Transient")[0],
    ],
)
def test_a_cut_report_does_not_pass(text):
    capture = quietly(text)
    assert "cut short" in capture.attrs["notices"]
    assert status(capture, {"rule": [{"max": "1 GiB"}]}) == "unanswered"


def test_totals_of_different_definitions_give_no_growth(tmp_path):
    old = quietly(CATEGORIES + POOL + TEXTURES)
    # Filtered, so that it has no cut-off and differs only in its total.
    text = memreport([("A", 200)], unlisted=300).replace("entries.", "entries with name A.")
    new = quietly(text)
    changes = dx12lab.diff(old, new)
    assert changes.attrs["verdict"].startswith("Growth is not known")
    assert ("total_placed_bytes_growth" in changes, changes.sizes["part"]) == (False, 0)
    for tables in (diff_text(changes, most_rows=9), diff_markdown(changes, most_rows=9)):
        assert "not recorded" in tables
        assert not re.search(r"[ |][+-]\d|\b0 B *\|?$", tables, re.MULTILINE)
    dx12lab.save_baseline(old, tmp_path / "old.toml")
    for baseline in (old, dx12lab.load(tmp_path / "old.toml")):
        assert status(new, GROWTH, baseline) == "unanswered"
        assert status(old, GROWTH, baseline) == "passed"
    result = dx12lab.trend({"old": old, "new": new}, budget=GROWTH)
    assert (result.sizes["rise"], result["rule_status"].values[-1, 0]) == (0, "unanswered")
    assert "only with its like" in result.attrs["verdict"]


def twins(**segment):
    rows = {"name": ["a"] * 2, "kind": ["buffer"] * 2, "size": [8 * MIB] * 2, "flags": 0}
    return build_list(rows | {"payload": 8 * MIB}, VIDEO_MEMORY | segment)


def test_a_total_that_is_less_than_the_rows_is_not_used():
    capture = twins(listed="largest", stated_allocation_bytes=MIB)
    totals, advice = dx12lab.summary(capture), dx12lab.advise(capture, kinds="duplicate")
    assert (totals["allocation_bytes"], totals["unlisted_bytes"]) == (16 * MIB, -1)
    assert (advice["saved_bytes"], advice["final_bytes"]) == (8 * MIB, 8 * MIB)
    for result in (totals, advice):
        assert "16 MiB, more than its own total of 1 MiB" in result.attrs["verdict"]


def test_rows_that_are_only_reserved_save_no_more_than_there_is():
    capture = twins(stated_allocation_bytes=16 * MIB, unmapped_bytes=15 * MIB)
    advice = dx12lab.advise(capture, kinds="duplicate")
    assert (advice["video_bytes"], advice["saved_bytes"]) == (MIB, 0)
    assert advice["action_accuracy"].item() == "unpriced"
