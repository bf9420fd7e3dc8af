"""A result of `audit_textures` as what audit.js draws, and as one HTML file."""

import base64
import io
import json
import math
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
import xarray as xr
from PIL import Image

from dx12lab._errors import InputError
from dx12lab._progress import progress_bar
from dx12lab._units import format_bytes, percent
from dx12lab.feedback.audit import AUDIT
from dx12lab.feedback.audit_formats import resized
from dx12lab.feedback.settings import Settings
from dx12lab.io.tables.export import csv_text
from dx12lab.model.notices import remarks
from dx12lab.model.rows import column, records
from dx12lab.model.validation import shape_problems
from dx12lab.plots import theme
from dx12lab.plots.audit_pictures import Size, Texels, floor_plan, fullest_box, look_of, window_of
from dx12lab.reports.audit_text import advice_of, audit_rows, ranked, sizes_to_use
from dx12lab.scene.camera import Camera
from dx12lab.scene.mesh import Layer, Picture
from dx12lab.scene.scene import Scene

_HERE = Path(__file__).parent
SCRIPT = theme.BYTES_SCRIPT + (_HERE / "audit.js").read_text(encoding="utf-8")
STYLE = (_HERE / "audit.css").read_text(encoding="utf-8")

_MOST_PICTURED = 200
_THUMBNAIL, _CROP, _WHOLE_VIEW = (64, 64), (328, 216), (512, 300)
_LISTED = (
    *("id", "name", "slot", "width", "height", "format", "format_assumed", "bytes", "pixels"),
    *("needed_mip", "saved_bytes", "mip_pixels"),
)


def audit_payload(audit: xr.Dataset, first: int | None = None) -> dict[str, Any]:
    """What the script draws. `first` is the texture to open on, in place of the usual one."""
    page, pictures = AuditPage(audit), {}
    data = page.data() | ({} if first is None else {"first": first})
    pictured = dict.fromkeys([*list(page.rows)[:_MOST_PICTURED], data["first"]])
    with progress_bar("Drawing textures", len(pictured), "texture") as bar:
        for texture in sorted(pictured, key=lambda each: page.rows[each]["view"]):
            pictures[texture] = page.pictures(texture)
            bar.update(1)
    rest = f"This page has pictures for the {_MOST_PICTURED} textures that it lists first."
    return data | {"pictures": pictures, "withoutPictures": rest}


def audit_html(audit: xr.Dataset) -> str:
    payload = audit_payload(audit)
    environment = jinja2.Environment(loader=jinja2.FileSystemLoader(_HERE), autoescape=True)
    return environment.get_template("audit.html").render(
        title=f"Textures of {audit.attrs['scene']}",
        verdict=audit.attrs["verdict"],
        notes=remarks(audit),
        payload=json.dumps(payload, separators=(",", ":")).replace("<", "\\u003c"),
        css=STYLE,
        script=SCRIPT,
    )


class AuditPage:
    """`rows` has each texture by its id, in the order in which they are listed."""

    def __init__(self, audit: xr.Dataset) -> None:
        if problem := next(shape_problems(audit, AUDIT), None):
            raise InputError(f"This audit is damaged: {problem}", remedy="Make it again.")
        if not audit.sizes["texture"]:
            raise InputError("No texture of this audit is selected")
        self.rows = {row["id"]: row for row in ranked(audit)}
        self._audit, self._views = audit, {row["id"]: row for row in records(audit, "view")}
        self._scene: Scene | None = audit.encoding.get("scene")
        self._sampler = Settings.of(audit).sampler
        self._last_drawn: tuple[int, Any] = (-1, None)

    def data(self) -> dict[str, Any]:
        """All but the pictures of views."""
        cameras = {view["camera"]: view for view in self._views.values()}
        place_of = {camera: at for at, camera in enumerate(cameras)}
        thumbnails = {}
        with progress_bar("Making thumbnails", len(self.rows), "texture") as bar:
            for texture in self.rows:
                thumbnails[texture] = self._thumbnail(texture)
                bar.update(1)
        textures = [
            {name: row[name] for name in _LISTED}
            | {
                "advice": advice_of(row),
                "use": sizes_to_use(row),
                "explanation": " ".join(_explanation(row)),
                "share": percent(row["share"]),
                "camera": place_of.get(self._views.get(row["view"], {}).get("camera"), -1),
                "thumbnail": thumbnails[row["id"]],
            }
            for row in self.rows.values()
        ]
        table = csv_text(audit_rows(self._audit)).encode("utf-8-sig", "replace")
        return {
            "textures": textures,
            "first": next((row for row in textures if row["thumbnail"]), textures[0])["id"],
            "resolutions": column(self._audit, "resolution").tolist(),
            "plan": self._scene and _plan(self._scene, list(cameras.values())),
            "csv": _url("text/csv", table),
        }

    def pictures(self, texture: int) -> dict[str, Any]:
        """The view that needs a texture most, and the part of it that does, at several sizes."""
        row, scene = self.rows[texture], self._scene
        if scene is None:
            return {"note": "There are no pictures, since a saved audit does not hold its scene."}
        if row["view"] not in self._views:
            return {}
        view = self._views[row["view"]]
        width, height = viewport = _size_of(view)
        camera = scene.camera(view["camera"])
        scale = min(1, _WHOLE_VIEW[0] / width, _WHOLE_VIEW[1] / height)
        small = (max(round(width * scale), 1), max(round(height * scale), 1))
        if self._last_drawn[0] != row["view"]:
            drawn = self._renderer.view(camera, small, Settings(viewport, self._sampler))
            self._last_drawn = row["view"], drawn
        frame = self._last_drawn[1]
        whole = {"picture": _jpeg(frame.picture, 70), "width": small[0], "height": small[1]}
        whole["caption"] = (
            f"Needed most by camera {view['camera']} at {view['resolution']}, from "
            f"({view['x']:.4g}, {view['y']:.4g}, {view['z']:.4g})."
        )
        samples = frame.samples(texture)
        shows = samples.texture == texture
        if not shows.any():
            return {"view": whole, "note": "It is too small or too hidden to find in this picture."}
        wanted = -math.log2(row["magnification"]) if row["magnification"] > 1 else 1
        weights = shows * (1 + 1000 * (samples.lod < row["needed_mip"] + wanted))
        size = (min(_CROP[0], width), min(_CROP[1], height))
        box = (max(int(size[0] * scale), 1), max(int(size[1] * scale), 1))
        x, y = fullest_box(np.pad(weights, ((box[1] // 2,) * 2, (box[0] // 2,) * 2)), box)
        left = min(max(round((x - box[0] // 2) / scale), 0), width - size[0])
        top = min(max(round((y - box[1] // 2) / scale), 0), height - size[1])
        whole["window"] = {"x": left * scale, "y": top * scale, "width": box[0], "height": box[1]}
        window = window_of(camera, viewport, (left, top), size)
        return {"view": whole, **self._crops(scene, row, window, size)}

    def _crops(self, scene: Scene, row: dict[str, Any], window: Camera, size: Size) -> Any:
        texture, layers = scene.textures[row["id"]], look_of(scene, row["id"])
        if not layers:
            return {"note": "Its texels are not known, so it cannot be shown at other sizes."}
        frame = self._renderer.view(window, size, Settings(size, self._sampler))
        samples, texels = frame.samples(row["id"]), Texels(layers, texture)
        grey = Image.fromarray(frame.picture).convert("L").point(lambda value: 40 + value // 3)
        picture, shows = np.array(grey.convert("RGB")), samples.texture == row["id"]
        advised = row["needed_mip"] if row["status"] == "reduce" else 0
        titles = {0: "As it is"} | ({advised: "As advised"} if advised else {})
        if row["status"] != "too_small" and advised + 1 < texture.mips:
            titles[advised + 1] = "Smaller than advised"
        crops = []
        for mip, title in titles.items():
            at = shows & (samples.lod < mip) if mip else shows
            picture[at] = texels.at(samples.u[at], samples.v[at], np.maximum(samples.lod[at], mip))
            smaller = resized(texture, mip)
            caption = f"{title}: {smaller.width}×{smaller.height}"
            crops.append({"picture": _jpeg(picture, 88), "caption": caption})
        note = "The frame in the view below, pixel for pixel: this texture alone, uncompressed."
        if texels.finest_mip:
            most = "×".join(map(str, texture.mip_size(texels.finest_mip)))
            note += f" The image at hand has about {most} texels, so larger sizes look alike here."
        return {"crops": crops, "note": note}

    @cached_property
    def _renderer(self) -> Any:
        from dx12lab.feedback.render import Renderer  # which loads numba

        return Renderer(self._audit.encoding["scene"])

    def _thumbnail(self, texture: int) -> str:
        layers: tuple[Layer, ...] = look_of(self._scene, texture) if self._scene else ()
        if not layers:
            return ""
        image = Image.fromarray(layers[0].image)
        image.thumbnail(_THUMBNAIL)
        return _jpeg(np.asarray(image), 80)


def _explanation(row: dict[str, Any]) -> Iterator[str]:
    size, status = f"{row['width']}×{row['height']}", row["status"]
    if status == "stand_in":
        yield "Its image is missing, so its size is not known and it gets no advice."
    elif status == "not_seen":
        yield "No camera saw it. That is no reason to delete it: see where they stood."
    elif status == "reduce":
        yield (
            f"Use {row['advised_width']}×{row['advised_height']} instead of {size}, which saves "
            f"{format_bytes(row['saved_bytes'])} of {format_bytes(row['bytes'])}."
        )
    elif status == "too_small":
        yield (
            f"At {size}, a texel is more than {row['magnification']} pixels wide over a tenth of "
            "a view or more."
        )
        width, height = max(sizes_to_use(row))
        if width > row["width"]:
            yield f"Use {width}×{height} or more, or repeat it more often."
    else:
        yield f"Keep it at {size}."
    if row["tiles_pay"]:
        yield (
            f"The views want {percent(row['top_share'])} of the tiles of mip {row['needed_mip']}, "
            f"so its tiles for these views would take {format_bytes(row['tiled_bytes'])}."
        )


def _plan(scene: Scene, views: list[dict[str, Any]]) -> dict[str, Any]:
    cameras = [scene.camera(view["camera"]) for view in views]
    eyes, targets = np.array([(each.position, each.target) for each in cameras]).swapaxes(0, 1)
    image, eyes, targets = floor_plan(scene, eyes, targets)
    marks = [
        (
            round(x, 1),
            round(y, 1),
            round(math.atan2(dy, dx), 2) if math.hypot(dx, dy) > 1e-6 else None,
        )
        for (x, y), (dx, dy) in zip(eyes.tolist(), (targets - eyes).tolist(), strict=True)
    ]
    content = io.BytesIO()
    image.save(content, "PNG")
    return {
        "picture": _url("image/png", content.getvalue()),
        "width": image.width,
        "height": image.height,
        "cameras": marks,
        "caption": "Where the cameras stood, from above. Faint lines are at other heights.",
    }


def _size_of(view: dict[str, Any]) -> Size:
    width, height = view["resolution"].split("x")
    return int(width), int(height)


def _jpeg(picture: Picture, quality: int) -> str:
    content = io.BytesIO()
    # A normal map's detail is in its colour, which JPEG would otherwise halve.
    Image.fromarray(picture).save(content, "JPEG", quality=quality, subsampling=0)
    return _url("image/jpeg", content.getvalue())


def _url(kind: str, content: bytes) -> str:
    return f"data:{kind};base64,{base64.b64encode(content).decode()}"
