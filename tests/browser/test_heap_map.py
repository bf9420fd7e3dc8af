import io

from PIL import Image

from tests.support import MIB

HOSTILE = "<img src=x onerror=window.hacked=1></script>$$x^2$$"
SMALL = f"""
import io, dx12lab
rows = '''heap,offset,size,name,payload,heap_size
a,0,16 MiB,rock,12 MiB,64 MiB
a,32 MiB,16 MiB,bloom,,
a,32 MiB,8 MiB,occlusion,,
a,60 MiB,256,speck,,
b,0,48 MiB,{HOSTILE},,64 MiB
'''
view = dx12lab.HeapMap(dx12lab.load(io.BytesIO(rows.encode())), color_by="owner")
view
"""
LARGE = """
import dx12lab
from tests.captures import crowded
view = dx12lab.HeapMap(crowded(heaps=700, allocations=18_000))
view
"""


UNEVEN = """
import dx12lab, tests.captures
rows = ["heap,offset,size,name,heap_size,heap_kind", "c,0,228 MiB,atlas,228 MiB,committed"]
rows += [f"h{n // 10},{n % 10} MiB,1 MiB,rock {n},32 MiB,explicit" for n in range(400)]
rows += [f"h{n},{n} MiB,256,a speck {n},32 MiB,explicit" for n in (12, 30)]
view = dx12lab.HeapMap(tests.captures.loaded("\\n".join(rows)))
view
"""
ROW_LABELS = """((axis) => axis.formatter.doFormat(axis.ticker.get_ticks(
    model('heap_map').y_range.min, model('heap_map').y_range.max, model('heap_map').y_range, 0
).major, {loc: 0}))(model('heap_map').left[0])"""
CUT_OFF = """(texts) => texts.filter((text) => text.scrollHeight > text.parentNode.clientHeight + 2
    || Math.max(text.scrollWidth, text.offsetWidth) > text.parentNode.clientWidth
).map((text) => text.textContent)"""


def test_uneven_heaps_on_a_narrow_page(lab):
    lab.page.set_viewport_size({"width": 1100, "height": 1400})
    lab.command("application:toggle-left-area")
    lab.show(UNEVEN)
    labels = [f"h{n}" for n in range(40)] + ["(all heaps) committed"] * 8  # 228 MiB by 32
    assert (lab.js(ROW_LABELS), lab.js("model('heap_map').x_range.end")) == (labels, 32 * MIB)
    assert "403 allocations" in lab.python("view.note")
    cells = lab.page.locator(".slick-cell > *, .slick-column-name")
    assert cells.evaluate_all(CUT_OFF) == []

    lab.page.mouse.move(*lab.point("heap_map", 4 * MIB, 5))
    lab.page.mouse.wheel(0, -300)
    lab.wait_for_python(f"view.figure.x_range.end < {20 * MIB}")
    assert lab.js(ROW_LABELS) == labels

    # The specks are the smallest of 403, and the first by name.
    assert "a speck 12" not in lab.column("heap_map_table_rows", "name")
    lab.page.locator(".slick-header-column", has_text="Name").click()
    lab.page.locator(".slick-cell", has_text="a speck 12").wait_for()

    lab.control("search").locator("input").fill("speck")
    lab.wait("model('heap_map_drawn_rings').data.left.length > 0")
    zoom = lab.page.get_by_role("button", name="Zoom to selection")
    zoom.click()
    lab.wait("model('heap_map_drawn_rings').data.left.length === 2")
    for name in ("a speck 12", "a speck 30"):
        zoom.click()
        lab.wait(f"model('heap_map_drawn_labels').data.text.includes({name!r})")


def test_search_zoom_click_and_reload(lab):
    lab.show(SMALL)
    lab.control("search").locator("input").fill("ROC")
    lab.wait_for_text("1 allocation of 16 MiB found")
    lab.wait("model('heap_map_table_rows').data.name.join() === 'rock'")
    lab.control("search").locator("input").fill("BLO")  # as many rows, but other ones
    lab.page.locator(".slick-cell", has_text="bloom").wait_for()
    lab.control("search").locator("input").fill("")
    lab.wait("model('heap_map_table_rows').data.name.length === 5")

    lab.page.mouse.move(*lab.point("heap_map", 8 * MIB, 0))
    lab.page.get_by_text("4 MiB (4,194,304 B)").wait_for()  # the tooltip's padding
    lab.page.mouse.wheel(0, -300)
    lab.wait_for_python(f"view.figure.x_range.end < {50 * MIB}")
    lab.click("heap_map", 8 * MIB, 0)
    lab.wait_for_python("view.selection == [0]")
    lab.wait("model('heap_map_table_rows').selected.indices.length === 1")
    end = lab.python("view.figure.x_range.end")

    lab.reload()
    assert lab.js("model('heap_map').x_range.end") == end
    assert len(lab.column("heap_map_rings", "left")) == 1
    lab.page.locator(".slick-cell", has_text="speck").click()
    lab.wait_for_python("view.selection == [3]")
    lab.wait(f"model('heap_map').x_range.end > {60 * MIB}")  # the map pans to it
    assert lab.path.stat().st_size < 10_000


def test_stacked_and_tiny_blocks_can_be_clicked(lab):
    lab.show(SMALL)
    for x, y, resource in ((36 * MIB, -0.2, 1), (36 * MIB, 0.2, 2), (60 * MIB, 0, 3)):
        lab.click("heap_map", x, y)
        lab.wait_for_python(f"view.selection == [{resource}]")
        lab.page.wait_for_timeout(350)  # or the next click would be a double one
    lab.click("heap_map", 24 * MIB, 0)
    lab.wait_for_python("view.selection == []")


def test_hostile_names_stay_text(lab):
    lab.show(SMALL)
    lab.page.locator(".slick-cell", has_text=HOSTILE).wait_for()
    lab.page.mouse.move(*lab.point("heap_map", 8 * MIB, 1))
    lab.page.locator(".bk-tooltip-row-value", has_text=HOSTILE).wait_for()
    lab.wait_for_text("holds the most")
    assert lab.js(
        "[window.hacked, document.querySelector('.dx12lab-view mjx-container, img[src=x]')]"
    ) == [None, None]


def test_a_crowded_map_is_pixels_until_zoomed(lab):
    lab.show(LARGE)
    assert lab.js("model('heap_map_raster').data.image.length") == 1
    assert lab.column("heap_map_blocks", "left") == []
    # Grey is free: the last seven heaps are empty, and the first is not.
    picture = Image.open(io.BytesIO(lab.page.screenshot())).convert("HSV")
    saturation = [
        picture.getpixel(tuple(lab.point("heap_map", MIB // 4, y)))[1] for y in (4, 350, 697)
    ]
    assert [each > 50 for each in saturation] == [True, True, False]
    lab.python(run="view.search = 'asset_17999'")
    lab.wait("model('heap_map_drawn_rings').data.left.length === 1")
    lab.python(run="view.search = ''")
    lab.page.mouse.move(*lab.point("heap_map", 20 * MIB, 300))
    for _ in range(4):
        lab.page.mouse.wheel(0, -300)
    lab.wait("model('heap_map_raster').data.image.length === 0")
    assert 0 < len(lab.column("heap_map_blocks", "left")) <= 3000
    lab.wait(
        f"{ROW_LABELS}.filter(Boolean).length >= 23"
    )  # the wheel stopped at their usual height


def test_text_follows_the_theme(lab):
    lab.show(SMALL)
    ink = "model('heap_map').below[0].major_label_text_color"
    lab.command("apputils:change-theme", theme="JupyterLab Dark")
    lab.wait(f"/white|255, ?255|#fff/.test({ink})")
    lab.command("apputils:change-theme", theme="JupyterLab Light")
    lab.wait(f"/0, ?0, ?0/.test({ink})")


def test_an_error_shows_in_the_widget_and_then_clears(lab):
    lab.show(SMALL)
    lab.python(run="view.event = 7")
    lab.wait_for_text("There is no event 7")
    lab.choose("color_by", "pool")
    lab.wait_for_python("view.color_by == 'pool' and 'no event 7' in view.error")
    lab.python(run="view.event = 0")
    lab.page.locator(".dx12lab-error").wait_for(state="hidden")


def test_two_views_of_one_widget_stay_in_step(lab):
    lab.show(SMALL + "display(view, view)", plots=2)
    lab.page.mouse.move(*lab.point("heap_map", 8 * MIB, 0))
    lab.page.mouse.wheel(0, -300)
    end = "(host) => host.bokeh.doc.get_model_by_name('heap_map').x_range.end"
    lab.wait(f"plots().map({end}).every((end) => end < {50 * MIB})")


def test_a_burst_of_updates_ends_on_the_last(lab):
    lab.show(SMALL)
    lab.python(run="for step in range(1, 201): view.figure.x_range.start = step")
    lab.wait("model('heap_map').x_range.start === 200")


def test_a_page_too_busy_to_load_the_script_in_time_still_works(lab):
    lab.js("(window.timeout = AbortSignal.timeout.bind(AbortSignal)), 0")
    lab.js("(AbortSignal.timeout = () => timeout(0)), 0")
    try:
        lab.show(SMALL)
        lab.python(run="view.selection = [1]")
        lab.wait("model('heap_map_rings').data.left.length === 1")
    finally:
        lab.js("(AbortSignal.timeout = timeout), 0")
