import numpy as np
import pytest

from dx12lab.sweeps import pace
from tests.support import MIB

BENT = {"copies": [1, 2, 4, 8, 16], "means": [950, 820, 810, 805, 800]}


def curve_of(monkeypatch, copies, means, peaks=(1100,), failures=(0,)):
    """Of figures in MiB for the first limits, whose last ones stay. Without: 1,300 and 1,000."""

    def figures(_, *, max_bytes_per_pass):
        at = pace.LIMITS.index(max_bytes_per_pass)
        lists = copies, means, peaks, failures
        copied, mean, peak, failed = (each[min(at, len(each) - 1)] for each in lists)
        return {
            "copied_bytes_per_frame": copied * MIB,
            "mean_video_bytes": mean * MIB,
            "peak_video_bytes": peak * MIB,
            "failures": failed,
            "baseline_peak_video_bytes": 1300 * MIB,
            "baseline_mean_video_bytes": 1000 * MIB,
            "baseline_failures": 0,
            "largest_heap_bytes": 64 * MIB,
        }

    monkeypatch.setattr(pace, "replay", figures)
    return pace.pace_curve(None)


def test_the_knee_is_on_the_mean_and_names_both_the_limit_and_what_is_copied(monkeypatch):
    halved = BENT | {"copies": np.array(BENT["copies"]) / 2}
    curve = curve_of(monkeypatch, **halved, peaks=[1100, 1150, 1090, 1100])
    assert pace.knee_of(curve) == 1
    verdict = curve.attrs["verdict"]
    assert "a limit of 2 MiB a pass copies 1 MiB a frame and lowers the mean by 180 MiB" in verdict
    assert "From limit to limit it varies by at most one heap (64 MiB)" in verdict


@pytest.mark.parametrize(
    ("figures", "words"),
    [
        ({"copies": [1, 2, 3, 4], "means": [950, 900, 850, 800]}, "show no knee"),
        ({"copies": [1, 2, 4, 8], "means": [805, 801, 800, 800]}, "No knee: already"),
        ({"copies": [0], "means": [1000]}, "no limit lowers the mean"),
        ({"copies": [1, 2, 8], "means": [1200, 1020, 1010]}, "no limit lowers the mean"),
        (BENT | {"failures": [0, 3]}, "requests fail"),
    ],
)
def test_no_knee_is_made_up(monkeypatch, figures, words):
    curve = curve_of(monkeypatch, **figures)
    assert pace.knee_of(curve) is None
    assert words in curve.attrs["verdict"]


@pytest.mark.parametrize(
    ("peaks", "words"),
    [
        ([1300, 1290, 1100], "The knee does not serve the peak, which is 1,290 MiB there"),
        ([1300, 1364, 1300], "higher than without at 1 of the 10 limits"),
        ([1240], "No limit lowers it by more than one heap"),
    ],
)
def test_a_peak_that_does_not_follow_the_mean_is_reported(monkeypatch, peaks, words):
    assert words in curve_of(monkeypatch, **BENT, peaks=peaks).attrs["verdict"]


def test_no_limit_is_called_better_for_a_peak_that_is_the_same_with_all(monkeypatch):
    assert "lowest with" not in curve_of(monkeypatch, **BENT, peaks=[1364]).attrs["verdict"]
