from tests.support import MIB

HOSTILE = "<img src=x onerror=window.hacked=1></script>$$x^2$$"


def shown(widget):
    return f"import dx12lab\nfrom dx12lab import example\nview = dx12lab.{widget}\nview"


def test_history_scrubs_its_map_and_follows_a_leak(lab):
    lab.show(shown("HistoryView(capture := example('level_loads'))"), plots=2)
    lab.wait_for_text("'Decals' leaks 8 MiB a cycle")
    peak = lab.python("view.event")
    assert any(name.startswith("Citadel") for name in lab.column("history_map_blocks", "name"))
    lab.press("event")
    lab.wait_for_python(f"view.event == {peak + 1}")
    lab.wait_for_text("in 'Citadel': heaps take 875.8 MiB in video memory")

    lab.click("footprint", 850, 100 * MIB)
    lab.wait("model('history_map_blocks').data.name.some((name) => name.startsWith('Forest'))")
    assert abs(lab.python("view.event") - 850) < 5

    names, rows = (lab.column("lifetime_bars", column) for column in ("name", "row"))
    lab.page.wait_for_timeout(350)  # or the next click would be a double one
    lab.click("lifetimes", 2900, rows[names.index("Decals/Desert_1")])
    lab.wait_for_text("Selected: Decals/Desert_")
    lab.wait("model('history_map_rings').data.left.length === 1")

    lab.page.mouse.move(*lab.point("footprint", 1500, 100 * MIB))
    lab.page.mouse.wheel(0, -300)
    lab.wait_for_python("view.events[0] > 0")
    lab.wait(f"model('lifetime_bars').data.name.length < {len(names)}")
    ticks = lab.js("model('footprint_ticks').data.label")
    assert ticks
    assert all(label.startswith("frame ") for label in ticks)

    lab.control("marker").locator("select").select_option(index=2)
    lab.wait_for_python("view.event == int(capture['marker_event'][1]) >= view.events[0]")
    lab.page.locator(".slick-cell", has_text="Decals/").first.click()
    lab.wait_for_python(
        "view.selection == view._lifetimes['survivor'].values[view._survivors[:1]].tolist()"
    )


def test_a_click_on_a_hazard_shows_both_resources(lab):
    lab.show(shown("AliasingView(capture := example('deferred_frame'))"))
    (x,), (y,) = (lab.column("aliasing_hazards", axis) for axis in "xy")
    lab.page.mouse.move(*lab.point("aliasing", x, y))  # on a hazard, a use and a box at once
    tooltips = lab.page.locator(".bk-tooltip-content:visible")
    tooltips.get_by_text("is read after").wait_for()
    assert tooltips.count() == 1
    lab.click("aliasing", x, y)
    lab.wait_for_text("At step 5 of 'Composite': 'occlusion' is read after 'bloom'")
    lab.wait("model('aliasing_rings').data.left.length === 2")
    selected = "capture['resource_name'].sel(resource=view.selection).values"
    assert lab.python(selected) == ["occlusion", "bloom"]

    lab.page.wait_for_timeout(350)
    lab.click("aliasing", 30, 4 * MIB)
    lab.wait_for_python(f"list({selected}) == ['depth']")
    lab.page.locator(".slick-cell", has_text="lost memory").click()
    lab.wait_for_python("view.hazard == 0")
    lab.choose("model", "advanced")
    lab.wait_for_text("by the advanced model")


def test_diff_links_its_bars_table_and_maps(lab):
    lab.show(shown("DiffView(example('build_before'), example('build_after'))"))
    lab.page.locator(".slick-cell", has_text="hero_skin").click()
    for side in ("before", "after"):
        lab.wait(f"model('diff_{side}_rings').data.left.length === 1")
    lab.page.get_by_role("button", name="Zoom to selection").click()
    lab.click("diff_parts", 10 * MIB, 1)
    lab.wait_for_python("view.owner == 'Decals'")
    lab.wait_for_text("40 changes")

    lab.page.mouse.move(*lab.point("diff_after", 10 * MIB, 1))
    lab.page.mouse.wheel(0, -300)
    lab.wait(f"model('diff_before').x_range.end < {60 * MIB}")
    lab.python(run="view.selection = []")
    lab.wait("model('diff_before_rings').data.left.length === 0")
    lab.click("diff_after", 10 * MIB, 1)
    lab.wait_for_python(
        "list(view.result['resource_name'].values[view.selection]) == ['Characters/hero_skin']"
    )
    farthest = "abs(view.result['resource_offset_after'] - view.result['resource_offset_before'])"
    moved = f"({farthest} * view.result['resource_moved']).argmax('resource')"
    lab.python(run="view._maps.plots[0].zoom_to(__import__('numpy').array([0]))")
    lab.python(run=f"view.selection = [int({moved})]")
    for side in ("before", "after"):
        lab.wait(
            f"((ring, x, y) => x.start <= ring.left[0] && ring.right[0] <= x.end"
            " && y.end <= ring.top[0] && ring.bottom[0] <= y.start)"
            f"(model('diff_{side}_rings').data, ...['x_range', 'y_range'].map("
            f"(name) => model('diff_{side}')[name]))"
        )


def test_hostile_names_stay_text(lab):
    code = f"""
import dx12lab, ipywidgets
name, recorder = {HOSTILE!r}, dx12lab.Recorder()
heap = recorder.create_heap("1 MiB", name=name)
recorder.set_marker(name)
for each in [recorder.create_placed_resource(heap, 0, "1 MiB", name=name) for _ in "ab"]:
    recorder.write(each)
capture = recorder.capture()
views = [dx12lab.HistoryView(capture), dx12lab.DiffView(capture, capture, at=(name, "last"))]
ipywidgets.VBox([*views, dx12lab.AliasingView(capture, model="simple")])
"""
    lab.show(code, plots=4)
    (x, _), (y, _) = (lab.column("aliasing_hazards", axis) for axis in "xy")
    lab.page.mouse.move(*lab.point("aliasing", x, y))
    lab.page.locator(".bk-tooltip-content", has_text="while inactive").first.wait_for()
    assert lab.js("window.hacked") is None
    assert not lab.page.locator(".dx12lab-view mjx-container").count()


def test_a_diff_of_two_runs_has_bars_that_add_up_and_no_renames(lab):
    code = """
import dx12lab
from tests.heaps.test_diff import dump
def run(names):
    rows = [(name, 4, str(serial)) for serial, name in enumerate(names, 1)]
    return dump(*(rows[at : at + 16] for at in range(0, len(rows), 16)))  # 16 fill a heap
dx12lab.DiffView(run("xy"), run("abcdefghijklmnopq"))
"""
    lab.show(code)
    sizes = lab.column("diff_parts_bars", "size")
    assert (len(sizes), sum(sizes)) == (10, 64 * MIB)
    lab.page.locator(".slick-cell", has_text="added").first.wait_for()
    assert sorted(lab.column("diff_table_rows", "change")) == ["added"] * 17 + ["removed"] * 2


def test_choosing_a_segment_takes_away_the_bars_of_the_other(lab):
    code = """
import dx12lab
recorder = dx12lab.Recorder()
recorder.create_committed_resource("4 MiB", name="rock")
recorder.create_committed_resource("1 MiB", name="ring", type="upload")
dx12lab.HistoryView(recorder.capture())
"""
    lab.show(code, plots=2)
    assert lab.column("lifetime_bars", "name") == ["rock", "ring"]
    lab.choose("segment", "System memory (L0)")
    lab.wait("model('lifetime_bars').data.name.join() === 'ring'")
