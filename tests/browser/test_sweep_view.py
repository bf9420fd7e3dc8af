import pytest

from tests.support import MIB

pytestmark = pytest.mark.slow

SWEEP = """
import dx12lab
from tests.streaming.builders import steady
over = {"pool_bytes": ["8 MiB", "16 MiB", "24 MiB", "32 MiB"], "latency": [3, 15]}
view = dx12lab.SweepView(dx12lab.sweep(dx12lab.stream, steady((0, 30)), over=over))
view
"""


def test_a_click_chooses_a_point_and_never_sharp_lies_past_the_worst(lab):
    lab.show(SWEEP)
    lab.wait_for_text("With latency 3: share of tiles missing is lowest, 10%")
    assert lab.column("sweep_enough", "x") == [2, 2]
    lab.click("sweep", 3, 0.5)
    lab.wait_for_text("With latency 15")
    assert lab.python("view.selection") == {"pool_bytes": 32 * MIB, "latency": 15}

    lab.choose("y", "longest wait")
    lab.wait_for_text("not ranked: never sharp")
    lab.wait("model('sweep_failed').data.y.length === 4")
    x, y = (lab.column("sweep_failed", name) for name in "xy")
    assert min(y) > max(lab.column("sweep_points", "y"))
    assert len(set(x)) == 4
    lab.click("sweep", x[0], y[0])
    lab.wait_for_python(f"view.selection == {{'pool_bytes': {8 * MIB}, 'latency': 3}}")

    lab.choose("y", "peak heap bytes")
    lab.wait(f"model('sweep_points').data.y[0] === {8 * MIB}")
    lab.choose("x", "latency")
    lab.wait_for_text("peak heap bytes is 8 MiB at all 2 points")
