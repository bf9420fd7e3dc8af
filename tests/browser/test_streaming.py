import pytest

from dx12lab.plots.stream_frames import AHEAD
from tests.support import MIB

pytestmark = pytest.mark.slow

HOSTILE = "<img src=x onerror=window.hacked=1>$$x^2$$"
WITH_SCENE = """
import dx12lab
feedback = dx12lab.example("plane").isel(frame=slice(12))
view = dx12lab.StreamingExplorer(feedback, frame=2, pool_bytes="10 MiB")
view
"""
WITHOUT_SCENE = f"""
import dx12lab
from tests.streaming.builders import steady
texture = dx12lab.Texture(4096, 4096, "BC7_UNORM", name={HOSTILE!r})
view = dx12lab.StreamingExplorer(steady((0, 30), textures=[texture]), frame=0)
view
"""
# How much neighbouring pixels differ, in a picture as the browser has decoded it.
DETAIL = """((image) => {
    const {naturalWidth: width, naturalHeight: height} = image
    const context = new OffscreenCanvas(width, height).getContext("2d")
    context.drawImage(image, 0, 0)
    const {data} = context.getImageData(0, 0, width, height)
    return data.reduce((sum, value, at) => sum + Math.abs(value - (data[at + 4] ?? value)), 0)
})"""
PICTURES = [f"document.querySelector('.dx12lab-{name}-picture')" for name in ("stream", "ideal")]
SHARPNESS = " / ".join(f"{DETAIL}({picture})" for picture in PICTURES)
READOUTS = "document.querySelectorAll('.dx12lab-view .widget-readout')"


def test_the_picture_sharpens_and_the_sliders_blur_it_again(lab):
    lab.show(WITH_SCENE)
    lab.wait_for_text("Frame 2. Limited by latency")
    lab.wait(f"{SHARPNESS} < 0.7")
    lab.press("latency", "Home")
    lab.wait_for_text("Frame 2. Sharp")
    lab.wait(f"{SHARPNESS} > 0.98")
    lab.press("pool_bytes", "Home")
    lab.wait_for_text("Limited by a full tile pool")
    lab.wait(f"{SHARPNESS} < 0.9")
    assert lab.python("view.pool_bytes") == MIB
    lab.press("pool_bytes", "End")
    lab.choose("prefetch", "neighbours")
    lab.wait_for_text("an oracle that knows the future")
    lab.wait(f"model('stream_pool_images').data.image[0].includes({AHEAD})")
    lab.python(run="view.bandwidth = '3 GiB/s'")
    lab.page.set_viewport_size({"width": 1366, "height": 1400})
    lab.command("application:toggle-left-area")
    lab.wait_for_text("3 GiB/s")
    lab.wait(f"[...{READOUTS}].every((each) => each.scrollWidth <= each.clientWidth)")
    top = "getBoundingClientRect().top"
    lab.wait(f"view('stream_wanted').el.{top} === view('stream_tiles').el.{top}")
    lab.wait(" === ".join(f"{picture}.{top}" for picture in PICTURES))


def test_playing_seeking_and_pointing_without_a_scene(lab):
    lab.show(WITHOUT_SCENE)
    resident = "model('stream_resident_images').data.image[0]"
    assert lab.js(f"{resident}[0]") == 5
    lab.page.locator(".dx12lab-play").first.click()
    lab.wait_for_text("Frame 29. Sharp")
    lab.wait(f"{resident}[0] === 0")
    lab.click("stream_missing", 1, 100)
    lab.wait_for_text("Frame 1. Limited by latency")
    lab.page.mouse.move(*lab.point("stream_tiles", 4, 4))
    lab.page.locator(".bk-tooltip-content", has_text="on its way").wait_for()
    lab.press("bandwidth", "Home")
    lab.wait_for_text("Limited by bandwidth")
    lab.press("bias")
    lab.wait("model('stream_totals').data.wanted[0] === 85")
    assert lab.js("[window.hacked, document.querySelector('img[src=x]')]") == [None, None]
