def open_tab(page, title):
    page.page.get_by_role("tab", name=title, exact=True).click()


def test_an_action_a_search_and_a_report_in_a_narrow_window(lab):
    lab.page.set_viewport_size({"width": 1100, "height": 1400})
    lab.command("application:toggle-left-area")
    lab.show("import dx12lab\nbench = dx12lab.Workbench(dx12lab.example('level_loads'))\nbench")
    lab.wait_for_text("107.8 MiB over budget")
    lab.page.get_by_role("button", name="Stop a leak").click()
    lab.wait_for_text("Selected: 10 resources, 40 MiB")
    lab.wait_for_python("bench.tab == 'History'")
    lab.wait_for_plots()
    lab.control("search").locator("input").fill("Decals")
    at_the_menu = lab.python("bench.event")
    lab.press("event", "ArrowLeft")
    lab.wait_for_python(f"bench.event == {at_the_menu - 1}")

    open_tab(lab, "Heap map")
    lab.wait_for_python(f"(bench.view.event, bench.view.search) == ({at_the_menu - 1}, 'Decals')")
    with lab.page.expect_download() as download:
        lab.page.get_by_role("button", name="Save a report").click()
    assert download.value.suggested_filename == "level_loads-report.html"
    assert "Decals" in download.value.path().read_text(encoding="utf-8")
    overflowing = ".dx12lab-bench, .dx12lab-action, .dx12lab-tabs .lm-TabBar-tabLabel"
    assert not lab.js(
        f"[...document.querySelectorAll({overflowing!r})]"
        ".filter((each) => each.scrollWidth > each.clientWidth + 1).length"
    )
    lab.python(run="bench.actions; bench.close()")
