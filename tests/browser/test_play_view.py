import pytest

from tests.support import MIB

pytestmark = pytest.mark.slow


def test_a_click_takes_a_limit_and_the_footprint_follows(lab):
    lab.show(
        "import dx12lab\n"
        "view = dx12lab.PlayView(dx12lab.example('open_world'), budget='1900 MiB')\n"
        "view"
    )
    lab.wait_for_text("The knee of the mean")
    assert set(lab.column("play_frames", "budget")) == {1900 * MIB}
    assert len(lab.column("pace_mean_knee", "x")) == 1
    x, y = (lab.column("pace_peak_points", name)[0] for name in "xy")
    lab.click("pace_peak", x, y)
    lab.wait_for_text("up to 1 MiB a pass")
    lab.wait(f"Math.max(...model('play_frames').data.with) === {y}")
    lab.choose("strategy", "fast")
    lab.wait_for_text("With D3D12MA fast")
    peaks = lab.python("view.curve['peak_video_bytes'].values")
    lab.wait(f"model('pace_peak_points').data.y[0] === {peaks[0]}")
