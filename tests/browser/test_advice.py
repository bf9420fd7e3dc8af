import pytest

from tests.support import MIB

pytestmark = pytest.mark.slow

SHOW = """import dx12lab
from tests.advice.logs import heap, log, texture
name = "<img src=x onerror=window.hacked=1>"
capture = log(heap("unused", 16 << 20), texture(name, 4096), texture("UI/map", 1024))
view = dx12lab.AdviceView(capture, budget="18 MiB")
view"""


def test_a_row_that_is_switched_off_leaves_its_bytes_to_the_next(lab):
    lab.show(SHOW, plots=2)
    lab.wait_for_text("The first 2 actions save an estimated 67 MiB")
    assert lab.column("advice_bars", "left") == [0, 68 * MIB, 17 * MIB, 5 * MIB, 0]
    assert lab.js("model('advice_budget').location") == 18 * MIB

    lab.control("use_compress").locator("input").click()
    lab.wait_for_text("it is still 2 MiB over")
    lab.wait("model('advice_bars').data.text[2] === 'off'")
    assert lab.column("advice_bars", "left")[3] == 20 * MIB

    lab.click("advice", 40 * MIB, 3)
    lab.wait_for_text("drop_mip touches 1 resource.")
    lab.page.locator(".slick-cell", has_text="<img src=x").wait_for()
    assert not lab.js("window.hacked")
    lab.page.locator(".slick-cell", has_text="<img src=x").click()
    lab.wait_for_python("view.selection == [0]")
    lab.control("search").locator("input").fill("UI/")
    lab.wait_for_text("of which the search finds 0")
    lab.press("budget")
    lab.wait_for_text("That closes the gap")
