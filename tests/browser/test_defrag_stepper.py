from playwright.sync_api import expect

from tests.browser.driver import TIMEOUT
from tests.support import MIB

expect.set_options(timeout=1000 * TIMEOUT)

# Emptying the second and third heap takes two moves; the first holds too much to go anywhere.
SMALL = """
import dx12lab
from tests.defrag.states import heaps_of
view = dx12lab.DefragStepper(heaps_of([(0, 40)], [(8, 16)], [(32, 8)]))
view
"""


def press(lab, label):
    lab.page.locator(".dx12lab-view").get_by_role("button", name=label).last.click()


def test_stepping_pinning_and_limits(lab):
    lab.show(SMALL, plots=2)
    lab.wait_for_text("Frees 128 MiB of 128 MiB unused, by copying 24 MiB")
    press(lab, "Next")
    lab.wait_for_text("Pass 1 of 1, allocate")
    lab.wait("model('defrag_map_drawn_arrows').data.y_start.length === 2")
    assert lab.column("defrag_map_drawn_arrows", "y_start") == [1, 2]
    assert lab.column("defrag_map_drawn_arrows", "y_end") == [0, 0]
    assert len(lab.column("defrag_map_blocks", "left")) == 5  # both copies are alive

    lab.press("step", times=3)
    lab.wait_for_text("2 heaps go: 128 MiB is freed")
    lab.wait(f"model('defrag_now').data.y[0] === {64 * MIB}")
    lab.wait("model('defrag_map_drawn_absent').data.left.length === 2")
    press(lab, "Back")
    lab.wait_for_text("update descriptors")

    lab.click("defrag_map", 36 * MIB, 2)
    lab.wait_for_python("view.pinned == [2] and view.step == 0")
    lab.wait_for_text("Frees 64 MiB of 128 MiB unused, by copying 16 MiB")
    press(lab, "Unpin all")

    limit = lab.control("max_bytes_per_pass").locator("input")
    limit.fill("lots")
    limit.press("Enter")
    lab.wait_for_text("out of date")
    lab.python(run="view.step = 1; view.search = 'r'")
    lab.choose("strategy", "Rebuild")
    lab.wait_for_python("view.strategy == 'rebuild'")
    expect(lab.control("error")).to_contain_text("not a number of bytes")
    expect(lab.page.get_by_role("button", name="Next").last).to_be_disabled()
    expect(lab.page.get_by_text("Frees 128 MiB").last).to_be_hidden()
    lab.python(run="view.strategy = 'compact'")
    for _ in range(2):  # the second time, the setting does not change
        limit.fill("16")
        limit.press("Enter")
        lab.wait_for_text("2 moves in 2 passes")
        expect(limit).to_have_value("16 MiB")
    assert not lab.page.locator(".dx12lab-error:visible, .dx12lab-outdated").count()
    lab.page.locator(".dx12lab-play").first.click()
    lab.wait_for_text("Pass 1 of 2, copy")


def test_comparing_strategies_with_a_recording(lab):
    lab.show(
        "import dx12lab\nview = dx12lab.DefragStepper(dx12lab.example('small_engine'))\nview", 2
    )
    assert lab.python("view.strategy") == "recorded"
    lab.control("compare").locator("input").check()
    lab.wait("model('defrag_curves').data.xs.length === 6")
    lab.page.locator(".slick-cell", has_text="Rebuild").click()
    lab.wait_for_text("above where they start")
    lab.choose("strategy", "D3D12MA full")
    lab.wait_for_text("Approximately")
