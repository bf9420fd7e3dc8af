"""A texture audit as a page and in a notebook."""

import pytest

import dx12lab
from tests.feedback.walls import VIEWPORT, gallery


def test_the_page_sorts_and_shows_a_texture_offline(tab, tmp_path):
    name = "<img src=x onerror=alert(1)></script>"
    dx12lab.report(dx12lab.audit_textures(gallery(name), viewport=VIEWPORT), tmp_path / "a.html")
    tab.page.goto((tmp_path / "a.html").as_uri())
    tab.wait("[...document.querySelectorAll('.crops img')].filter((e) => e.width).length === 3")
    assert tab.page.locator(".detail h2").inner_text() == name
    assert tab.page.locator("svg circle.chosen").count() == 1
    tab.page.get_by_role("button", name="Bytes").click()
    assert tab.page.locator("tbody td:first-child").all_inner_texts()[:2] == ["behind", name]
    tab.page.locator("tbody tr").first.click()
    assert "No camera saw it" in tab.page.locator(".detail").inner_text()
    for width in (1100, 700, 390):
        tab.page.set_viewport_size({"width": width, "height": 900})
        parts = "[...document.querySelectorAll('html, .rows, figure:has(svg)')]"
        assert tab.js(f"{parts}.every((each) => each.scrollWidth <= each.clientWidth)")
    tab.page.get_by_label("Search").fill("too small")
    assert tab.page.locator("tbody td:first-child").all_inner_texts() == ["small"]


@pytest.mark.slow
def test_the_widget_follows_clicks_and_its_trait(lab):
    lab.show(
        "import dx12lab\nfrom tests.feedback.walls import *\n"
        "view = dx12lab.AuditView(dx12lab.audit_textures(gallery(), viewport=VIEWPORT))\nview",
        plots=0,
    )
    lab.wait_for_text("As advised: 128×128")
    lab.page.get_by_title("small", exact=True).click()
    lab.wait_for_text("a texel is more than 4 pixels wide")
    assert lab.python("view.texture") == 2
    lab.python(run="view.texture = 4")
    lab.wait_for_text("Its image is missing")
