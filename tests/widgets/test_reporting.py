"""A report of views, with their settings and under a mask."""

import base64
import json
import re

import pytest

import dx12lab
from dx12lab.widgets.reporting import report_of
from tests.captures import loaded
from tests.reports.test_masking import WORD, log, stacks

pytestmark = pytest.mark.filterwarnings("ignore::dx12lab.InputWarning")


def payloads(page, kind):
    found = re.findall(f'data-kind="{kind}"[^>]*>(.*?)</script>', page)
    return list(map(json.loads, found))


@pytest.mark.parametrize("make", [pytest.param(log, marks=pytest.mark.slow), stacks])
def test_a_mask_hides_every_name_and_keeps_the_marks(make):
    capture, search = loaded(make(2)), WORD.upper()
    change = dx12lab.diff(loaded(make(1)), capture)
    views = {
        "Icicle": dx12lab.Icicle(capture, search=search),
        "Map": dx12lab.HeapMap(capture, search=search, color_by="owner"),
        "Growth": dx12lab.Icicle(change, search=search),
        "Diff": dx12lab.DiffView(change),
        "Plan": dx12lab.DefragStepper(capture),
        "Advice": dx12lab.AdviceView(capture),
    }
    for view in views.values():
        view.selection, view.search = [1], search
    picture = json.loads(views["Icicle"].figure.picture)
    views["Icicle"].focus = [picture["label"][1], picture["label"][2]]
    views["Diff"].owner = change["owner_name"].values[0]
    views["Map"].pool = capture["heap_pool"].values[0]
    told = {"answer": WORD, "actions": [("Save", WORD)], "notices": [WORD], "source": WORD}
    plain, masked = (report_of(views, data=capture, mask_names=on, **told) for on in (False, True))
    for view in views.values():
        view.close()

    tables = b"".join(map(base64.b64decode, re.findall(r'text/csv;base64,([^"]*)', masked)))
    text = re.sub(r'base64,[^"]*', "", masked.partition("<script>")[0]) + tables.decode()
    assert not re.findall(f"(?i).{{0,40}}{WORD}.{{0,40}}", text)
    assert f'value="{search}"' in plain
    for shown, hidden in zip(payloads(plain, "page"), payloads(masked, "page"), strict=True):
        assert all(shown.get(key) == hidden.get(key) for key in ("found", "kept", "selection"))
    assert payloads(masked, "page")[0]["found"]
    shown, hidden = (payloads(page, "icicle")[0]["owner"] for page in (plain, masked))
    assert all(shown[key] == hidden[key] for key in ("up", "found", "selected", "focus"))
    assert shown["focus"] == 2


def test_a_view_with_an_error_is_not_reported():
    capture = loaded(log(2))
    view = dx12lab.DefragStepper(capture)
    view.max_moves_per_pass = "many"
    with pytest.raises(dx12lab.InputError, match="Plan has an error"):
        report_of({"Plan": view}, data=capture, answer="")
    view.close()
