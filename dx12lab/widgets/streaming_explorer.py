"""Streaming, frame by frame: the blur, the tiles behind it, and sliders for the settings."""

import json
from functools import partial
from itertools import combinations
from typing import Any

import ipywidgets
import traitlets
import xarray as xr
from bokeh.layouts import column, row
from bokeh.models.widgets import Div

from dx12lab._errors import InputError
from dx12lab._units import GIB, MIB, counted, format_bytes, percent
from dx12lab.feedback.settings import Settings
from dx12lab.feedback.simulate import opened, simulate_feedback
from dx12lab.model.arguments import check_rate, check_whole
from dx12lab.model.feedback_schema import find_texture, texture_labels
from dx12lab.model.notices import remarks
from dx12lab.model.validation import require
from dx12lab.plots.mips import jpeg, wrapping_row
from dx12lab.plots.stream_frames import FrameState, Pictures
from dx12lab.plots.stream_plots import (
    BASELINE,
    CAUSE_LEGEND,
    MEMORY_LEGEND,
    PoolMap,
    TextureMaps,
    TotalsPlot,
    state_legend,
)
from dx12lab.plots.theme import fitted, legend_html
from dx12lab.scene.scene import Scene
from dx12lab.streaming.guesses import NEEDS_SCENE, POLICIES, checked_policies
from dx12lab.streaming.layout import run_layout
from dx12lab.streaming.stream import stream
from dx12lab.streaming.verdict import (
    frame_verdict,
    is_compared,
    is_of_separate_views,
    policies_of,
    prefetch_verdict,
    run_verdict,
)
from dx12lab.streaming.view_ahead import scene_behind
from dx12lab.widgets.base import View
from dx12lab.widgets.controls import Paragraph

_SLIDING = ("pool_bytes", "latency", "bandwidth", "evict_after", "bias")
# Feedback up to this size is read once, and streamed again while a slider is still held.
_QUICK_BYTES = 256 * MIB
_CAPTION = "font-weight: bold; font-size: 12px"


class _Bytes(traitlets.Int):
    """A size such as "256 MiB" or "400 MiB/s", or None for no limit."""

    def __init__(self) -> None:
        super().__init__(None, allow_none=True)

    def validate(self, obj: Any, value: Any) -> int:
        return check_rate(str(self.name), value)


class _Policies(traitlets.Unicode):
    """What `stream` takes for `prefetch`, held as names joined by "+"; empty for none."""

    def validate(self, obj: Any, value: Any) -> str:
        policies = checked_policies(value or None)
        if "camera" in policies and not obj._scene and not is_of_separate_views(obj._run):
            if value is not True:
                raise InputError(NEEDS_SCENE, remedy="Open the explorer with scene=.")
            return "neighbours"
        return "+".join(policies)


class StreamingExplorer(View):
    """The frame as streaming leaves it, beside the ideal one, and the tiles and slots behind it.

    "Mark blur" tints pixels that are a quarter of a mip or more too coarse. The blurry share is of
    the pixels that show a streamed texture, judged by each mesh's first one, as at full size. A Run
    has no sliders for options, and no map of what is wanted.

    Args:
        data: A Feedback, which is streamed again as the sliders move; or a Run, shown as it is. A
            Scene, or the name or file of one, is simulated first.
        scene: The Scene that the feedback was simulated from. A built-in one is found by itself.
            Without one, there is everything but the two pictures and the policy "camera".
        frame: The number of the frame to open; by default, the blurriest after the start.
        texture: The id or name of the texture to map; by default, the busiest in each frame.
        options: For `stream`.

    Traits: `frame`, `texture` (an id, or -1 for the busiest), `mark_blur`, and the options
    `pool_bytes`, `latency`, `bandwidth`, `evict_after`, `bias` and `prefetch`.

    >>> view = dx12lab.StreamingExplorer(dx12lab.example("plane"))
    >>> view.pool_bytes = "2 MiB"
    >>> int(view.run["capacity"])  # tiles, beside the packed tail
    31
    >>> view.close()
    """

    frame = traitlets.CInt(0)
    texture = traitlets.CInt(-1)
    mark_blur = traitlets.Bool(False)
    pool_bytes = _Bytes()
    latency = traitlets.CInt(3)
    bandwidth = _Bytes()
    evict_after = traitlets.CInt(None, allow_none=True)
    bias = traitlets.CInt(0)
    prefetch = _Policies()

    def __init__(
        self,
        data: Any = None,
        *,
        scene: Any = None,
        frame: int | None = None,
        texture: int | str | None = None,
        **options: Any,
    ) -> None:
        data, scene = _opened(data, scene)
        self._feedback, self._run = _first_run(data, scene, options)
        self._tile_layout, self._options = run_layout(self._run), options
        origin = self._run.assign_attrs(parameters=self._run.attrs.get("feedback_parameters", ""))
        self._scene = scene_behind(origin, scene)
        self._pictures = self._scene and Pictures(self._scene, Settings.of(origin), self._run)
        frames = self._run["frame"].values
        frame = _blurriest(self._run) if frame is None else frame
        frame = check_whole("frame", frame, frames[0], frames[-1])
        chosen = -1 if texture is None else self._run["texture"][find_texture(self._run, texture)]
        used = json.loads(self._run.attrs["parameters"])
        settings = {} if self._feedback is None else {name: used[name] for name in _SLIDING}
        self._maps, self._pool, self._totals = TextureMaps(), PoolMap(), TotalsPlot()
        self.figure = self._lay_out()
        self._panels = [_Panel("stream-picture"), _Panel("ideal-picture")] if self._pictures else []
        self._gain = Paragraph()
        policies = policies_of(self._run)
        super().__init__(frame=frame, texture=int(chosen), prefetch=policies, **settings)

    @property
    def run(self) -> xr.Dataset:
        """The Run on show. Raises InputError while a setting has an error."""
        self._require_current()
        return self._run

    def _body(self) -> list[Any]:
        layout = {"grid_gap": "6px", "align_items": "flex-end"}  # a caption may wrap
        return [self._gain, ipywidgets.HBox(self._panels, layout=layout), self.figure]

    def _connect(self) -> None:
        self._on_traits((*_SLIDING, "prefetch"), self._stream_again, self._show)
        # Two updates, so that the browser paints the plots while the pictures are being drawn.
        self._on_traits("frame", self._show_frame)
        self._on_traits("texture", self._show_texture)
        self._on_traits(("frame", "mark_blur"), self._show_sharpness)
        self.observe(self._look_ahead, "frame")
        for plot in (self._totals.tiles, self._totals.memory):
            self._on_tap(plot, self._seek)

    def _lay_out(self) -> Any:
        maps, totals = self._maps, self._totals
        self._mip_key, self._state_key, self._totals_key = _key(), _key(), _key()
        shown = [maps.resident, maps.tiles]
        if self._feedback is not None:
            shown.insert(0, maps.wanted)
        return column(
            wrapping_row(*(each.figure for each in shown)),
            self._mip_key,
            self._state_key,
            self._pool.figure,
            row(totals.tiles, totals.memory, sizing_mode="stretch_width"),
            self._totals_key,
            sizing_mode="stretch_width",
        )

    def _controls(self) -> list[list[Any]]:
        run, frames = self._run, self._run["frame"].values
        player = self._player("frame", "Frame", *frames[[0, -1]].tolist(), interval=120)
        labels = texture_labels(run, partial(fitted, most=28))
        names = zip(labels, run["texture"].values.tolist(), strict=True)
        shown = [self._dropdown("texture", "Texture", [("the busiest", -1), *names], "320px")]
        if self._pictures:
            shown.append(self._checkbox("mark_blur", "Mark blur"))
        self._settings = [] if self._feedback is None else self._sliders()
        may_prefetch = self._settings and not is_of_separate_views(run)
        return [[*player, *shown], [*self._settings, *([self._chooser()] if may_prefetch else [])]]

    def _chooser(self) -> Any:
        sizes = range(1, len(POLICIES) + 1)
        mixes = [mix for size in sizes for mix in combinations(POLICIES, size)]
        offered = {" and ".join(mix): "+".join(mix) for mix in mixes}
        if not self._scene:
            offered = {label: name for label, name in offered.items() if "camera" not in name}
        return self._dropdown("prefetch", "Prefetch", {"nothing": "", **offered}, "295px")

    def _sliders(self) -> list[Any]:
        least, need = int(self._run["tail_bytes"]), int(self._run["needed_bytes"])
        sizes = [step * (MIB // 4) << power for power in range(24) for step in (4, 5, 6, 7)]
        pools = [size for size in sizes if max(least, need // 16) <= size <= max(6 * need, MIB)]
        rates = [MIB << power for power in range(13)]
        delays = (0, 1, 2, 4, 8, 15, 30, 60, 120, 300, 600)
        sliders = [
            self._slider("pool_bytes", "Tile pool", pools, format_bytes, "no limit"),
            self._slider("bandwidth", "Bandwidth", rates, _per_second, "no limit"),
            self._slider("evict_after", "Evict after", delays, _frames, "never"),
            self._slider("latency", "Latency", range(31), _frames),
            self._slider("bias", "Bias", range(-2, 5), str),
        ]
        for slider in sliders:
            slider.layout.width = "295px"
        return sliders

    def _stream_again(self) -> None:
        if self._feedback is None:
            raise InputError("A Run cannot be streamed again", remedy="Open its feedback instead.")
        # A preset is already in the traits, where None means no limit and not the preset's.
        options = self._options | {name: getattr(self, name) for name in _SLIDING}
        if self.bandwidth is None and options.get("storage"):
            staging = json.loads(self._run.attrs["parameters"])["staging_bytes"]
            options |= {"storage": None, "staging_bytes": staging}
        options |= {"prefetch": self.prefetch or False, "scene": self._scene}
        with self._working("Streaming"):
            self._run = stream(self._feedback, **options)

    def _show(self) -> None:
        self._totals.show(self._run)
        for slider in self._settings:
            slider.continuous_update = _is_quick(self._feedback) and not self.prefetch
        knows_wanted, prefetches = self._feedback is not None, is_compared(self._run)
        states = state_legend(knows_wanted=knows_wanted, prefetches=prefetches)
        totals = [*CAUSE_LEGEND, *([BASELINE] if prefetches else []), *MEMORY_LEGEND]
        self._state_key.text, self._totals_key.text = legend_html(states), legend_html(totals)
        self._gain.text = gain = prefetch_verdict(self._run)
        about = [run_verdict(self._run).replace(gain, "").strip(), *remarks(self._run)]
        if self._feedback is None:
            about.append("Open its feedback instead to see wanted tiles and to change settings.")
        self._set_note("Over all frames:", *about)
        self._show_frame()
        self._show_sharpness()

    def _checked_frame(self) -> int:
        frames = self._run.variables["frame"].values
        return check_whole("frame", self.frame, frames[0], frames[-1])

    def _show_frame(self) -> None:
        frame = self._checked_frame()
        self._state = FrameState(self._run, self._tile_layout, frame, self._feedback)
        self._totals.point_at(frame)
        self._pool.show_slots(self._state)
        self._show_texture()

    def _show_texture(self) -> None:
        state, is_chosen = self._state, self.texture >= 0
        at = find_texture(self._run, self.texture) if is_chosen else state.busiest_texture()
        self._maps.show(state, at)
        self._mip_key.text = legend_html(self._maps.mip_legend)

    def _show_sharpness(self) -> None:
        """The pictures and the sentence together, so that they agree."""
        frame, share = self._checked_frame(), None
        if self._pictures:
            picture, share = self._pictures.streamed(self._state, tint=self.mark_blur)
            blur = "no streamed texture is in view"
            if share is not None:
                blur = f"{percent(share)} of the textured pixels are blurry"
            width, height = self._pictures.settings.viewport
            self._panels[0].show(f"As streamed at {width}x{height}: {blur}", picture)
            self._panels[1].show("With every mip resident", self._pictures.ideal(frame))
        position = frame - int(self._run.variables["frame"].values[0])
        self._set_verdict(f"Frame {frame}. {frame_verdict(self._run, position, share)}")

    def _look_ahead(self, change: Any) -> None:
        frame = 2 * change.new - change.old
        if self._pictures and abs(frame - change.new) == 1 and frame in self._run.indexes["frame"]:
            self._pictures.prepare(frame)

    def _seek(self, tap: Any) -> None:
        first, last = self._run["frame"].values[[0, -1]]
        self.frame = min(max(round(tap.x), first), last)


class _Panel(ipywidgets.VBox):
    """A caption above a picture, which travels as JPEG."""

    def __init__(self, name: str) -> None:
        self._caption, self._picture = Paragraph(_CAPTION), None
        self._image = ipywidgets.Image(format="jpeg", layout={"width": "100%", "margin": "0"})
        self._image.add_class(f"dx12lab-{name}")
        layout = {"flex": "1 1 0", "min_width": "0", "max_width": "640px", "overflow": "hidden"}
        super().__init__([self._caption, self._image], layout=layout)

    def show(self, caption: str, picture: Any) -> None:
        self._caption.text = caption
        if picture is not self._picture:
            self._picture, self._image.value = picture, jpeg(picture)


def _opened(data: Any, scene: Any) -> tuple[Any, Any]:
    """The Feedback or Run, and the scene, whichever of them were given."""
    if data is None and scene is None:
        raise InputError(
            "StreamingExplorer has nothing to show", remedy="Give it a Feedback, a Run or a Scene."
        )
    data = opened(scene if data is None else data)
    return (simulate_feedback(data), data) if isinstance(data, Scene) else (data, scene)


def _first_run(
    data: Any, scene: Any, options: dict[str, Any]
) -> tuple[xr.Dataset | None, xr.Dataset]:
    if getattr(data, "attrs", {}).get("dx12lab_kind") == "run":
        if options:
            raise InputError("A Run cannot be streamed again", remedy="Give its feedback instead.")
        return None, data
    feedback = require(data, "feedback").drop_vars("region_used", errors="ignore")
    if _is_quick(feedback):
        feedback = feedback.compute()
    return feedback, stream(feedback, scene=scene, **options)


def _is_quick(feedback: xr.Dataset | None) -> bool:
    return feedback is not None and feedback["min_mip"].size <= _QUICK_BYTES


def _blurriest(run: xr.Dataset) -> int:
    """Every run begins with nothing resident, which says little; so skip that, where possible."""
    missing = run["frame_missing"].values
    start = int(run["frame_time_to_sharp"][0])
    start = start if start >= 0 else len(missing) // 2
    return int(run["frame"][start + missing[start:].argmax()])


def _key() -> Any:
    return Div(disable_math=True, sizing_mode="stretch_width")


def _per_second(rate: int) -> str:
    return f"{rate / GIB:.3g} GiB/s" if rate >= GIB else f"{format_bytes(rate)}/s"


def _frames(count: int) -> str:
    return counted(count, "frame")
