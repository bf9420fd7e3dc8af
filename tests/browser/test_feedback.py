import pytest

pytestmark = pytest.mark.slow


def drag(lab, trait, pixels):
    box = lab.control(trait).locator(".noUi-handle").first.bounding_box()
    x, y = box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
    lab.page.mouse.move(x, y)
    lab.page.mouse.down()
    lab.page.mouse.move(x + pixels, y, steps=12)


def tops_in_a_window(lab, width, *plots):
    """Their tops, once they all lie within the widget, with the file browser open."""
    if lab.js("jupyterapp.shell.leftCollapsed"):
        lab.command("application:toggle-left-area")
    lab.page.set_viewport_size({"width": width, "height": 1400})
    boxes = f"{list(plots)}.map((name) => view(name).el.getBoundingClientRect())"
    right = "document.querySelector('.dx12lab-view').getBoundingClientRect().right"
    lab.wait(f"{width} - 90 < {right} && {right} < {width}")
    lab.wait(f"{boxes}.every((box) => box.right <= {right})")
    return lab.js(f"{boxes}.map((box) => box.top)")


def test_lod_explorer_follows_a_drag_and_a_click(lab):
    lab.show("import dx12lab\nwidget = dx12lab.LodExplorer(tilt=0)\nwidget")
    lab.wait_for_text("At LOD 1.71")
    assert lab.python("widget.distance") == 12
    drag(lab, "distance", 200)
    lab.wait_for_text("mips 6 and 7")  # at 256 m, before the handle is let go
    lab.page.mouse.up()
    lab.wait("model('fine_mip').title.text.startsWith('Mip 6')")
    weights = lab.column("fine_mip_texels", "weight") + lab.column("coarse_mip_texels", "weight")
    assert sum(weights) == pytest.approx(1)
    lab.choose("filter", "point")
    lab.wait_for_text("1 texel of mip 6")
    lab.click("lod_view", 0.1, 0.1)
    lab.wait_for_text("misses the square")
    assert len(set(tops_in_a_window(lab, 1366, "lod_view", "fine_mip", "coarse_mip"))) == 1


def test_feedback_explorer_follows_a_drag_and_links_pixels_regions_and_tiles(lab):
    lab.show("import dx12lab\nwidget = dx12lab.FeedbackExplorer('plane')\nwidget")
    (first,) = lab.column("frame_picture", "url")
    drag(lab, "frame", 900)
    lab.wait_for_text("Frame 89")
    lab.page.mouse.up()
    last = lab.python("widget.figure.select_one({'name': 'frame_picture'}).data['url'][0]")
    assert last != first
    lab.wait(f"model('frame_picture').data.url[0] === {last!r}")

    lab.click("frame", 0.505, 0.505)  # just past the texture's centre
    lab.wait_for_text("Region (8, 8)")
    assert lab.python("widget.selection") == [8 * 16 + 8]
    lab.wait("model('min_mip_lit').data.x0.length === 4 && model('tiles_lit').data.x0.length > 0")

    lab.click("min_mip", 2.5 / 16, 14.5 / 16)
    lab.wait_for_text("Region (2, 14)")
    lab.wait("model('frame_ring').data.x.length === 0")
    lab.wait(f"model('frame_picture').data.url[0] !== {last!r}")

    lab.press("mip", times=4)
    lab.wait("model('tiles_labels').data.text.join() === 'mip 3: 4/4'")
    lab.click("tiles", 20, 40)
    lab.wait_for_text("These 64 regions")

    needed = lab.python("widget.needed_bytes")
    lab.press("bias", "ArrowLeft", times=4)
    lab.wait_for_python(f"widget.bias == -1 and widget.needed_bytes > {needed}")

    lab.python(run="widget.region = 48")
    lab.press("frame", "ArrowLeft")
    lab.wait_for_python("widget.frame == 88")
    assert "power of two" in lab.page.locator(".dx12lab-error").inner_text()


def test_feedback_explorer_keeps_its_settings_and_its_rows(lab):
    lab.show(
        "import dx12lab\n"
        "scene = dx12lab.Scene.builtin('town')\n"
        "options = dict(viewport=(320, 180), frames=[0], region=64, style='single', share=0.01)\n"
        "feedback = dx12lab.simulate_feedback(scene, **options)\n"
        "widget = dx12lab.FeedbackExplorer(feedback, scene=scene)\n"
        "widget"
    )
    lab.press("turn")
    lab.wait_for_text("Which samples write is left to chance")
    assert "a region is 64x64" in lab.python("widget.note")
    assert lab.control("region").inner_text().split() == ["Region", "64"]
    assert lab.control("share").inner_text().split() == ["Share", "1%"]
    assert lab.control("style").locator("select").input_value() == "single"
    for width, maps in ((1366, ["texture_bytes"]), (1100, [])):
        tops = tops_in_a_window(lab, width, "frame", "frame_mips", "min_mip", "tiles", *maps)
        assert len(set(tops)) == 2


def test_recorded_feedback_shows_names_as_text_and_a_bar_picks_its_texture(lab):
    lab.show(
        "import numpy, dx12lab\n"
        "names = 'rock', '<img src=x onerror=alert(1)>', 'rock'\n"
        "textures = [dx12lab.Texture(1024, 1024, 'BC7_UNORM', name=name) for name in names]\n"
        "maps = [numpy.full((3, 4, 4), mip) for mip in (0, 1, 2)]\n"
        "dx12lab.FeedbackExplorer(dx12lab.feedback_from_maps(textures, maps))"
    )
    lab.wait_for_text("rock #0 needs 1.38 MiB")
    lab.click("texture_bytes", 0.5, 1.5)
    lab.wait_for_text("<img src=x onerror=alert(1)> needs 384 KiB")
    lab.choose("texture", "rock #2")
    lab.wait_for_text("rock #2 needs 128 KiB")
