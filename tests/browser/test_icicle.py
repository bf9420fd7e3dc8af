"""The icicle in a notebook, and a report of it inside JupyterLab and on a phone."""

from tests.browser.test_reports import HOSTILE

TABLE = f"""heap,offset,size,name,heap_size
a,0,40 MiB,Rocks/big,64 MiB
a,40 MiB,8 MiB,Rocks/{HOSTILE},64 MiB
b,8 MiB,16 MiB,Trees/oak,64 MiB
"""
SHOW = f"""import io, pathlib, dx12lab
from dx12lab.widgets.reporting import report_of
capture = dx12lab.load(io.BytesIO({TABLE.encode()!r}))
view = dx12lab.Icicle(capture)
view"""
SAVE = """other = dx12lab.HeapMap(capture, search=view.search)
other.selection = view.selection
page = report_of({"Icicle": view, "Map": other}, data=capture, answer=other.verdict)
pathlib.Path("icicle.html").write_text(page, encoding="utf-8")
other.close()"""


def part(page, label):
    return page.locator(f'.dx12lab-icicle .part[aria-label^="{label}"]')


def test_it_is_clicked_into_and_reported_as_it_stands(lab, tab):
    lab.show(SHOW)
    rocks, idle = (part(lab.page, each).bounding_box()["width"] for each in ("Rocks,", "idle"))
    assert abs(rocks / idle - 48 / 64) < 0.01
    part(lab.page, "Trees,").click()
    lab.wait_for_python("view.focus[1:] == ['Trees']")
    lab.page.get_by_role("button", name="All memory").click()
    lab.wait_for_python("view.focus == []")
    part(lab.page, "Rocks,").click()
    part(lab.page, "Rocks/big").click()
    lab.wait_for_python("view.selection == [0] and view.focus[1:] == ['Rocks']")
    lab.control("search").locator("input").fill("BIG")
    lab.wait_for_text("The search finds 40 MiB")
    assert lab.js("window.hacked") is None
    lab.python(run=SAVE)

    tab.page.set_viewport_size({"width": 390, "height": 800})
    tab.page.goto(lab.path.with_name("icicle.html").as_uri())
    tab.wait("document.body.dataset.ready")
    assert tab.js("[document.documentElement.scrollWidth, window.trust ?? null]") == [390, None]
    assert tab.page.locator(".step:disabled").text_content() == "Rocks"
    assert tab.page.locator(".part.selected.found").get_attribute("aria-label").endswith("40 MiB")
    assert tab.page.locator("tr.selected td").first.text_content() == "Rocks/big"
    assert (tab.page.input_value("#search"), tab.page.text_content("#count")) == (
        "BIG",
        "1 of 3 rows",
    )

    assert not lab.problems
    lab.command("docmanager:open", path="icicle.html")
    try:
        report = lab.page.frame_locator(".jp-HTMLViewer iframe")
        report.get_by_text("Trust HTML").wait_for()
        lab.page.get_by_text("Trust HTML").click()
        report.locator(".part.selected").wait_for()
    finally:
        lab.js("jupyterapp.shell.currentWidget.dispose()")
        lab.command("docmanager:open", path=lab.name)
    lab.problems[:] = [each for each in lab.problems if "Blocked script execution" not in each]
