"""`audit_textures`: which of a scene's textures its cameras need, and how large."""

import math
import os
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import xarray as xr

from dx12lab import d3d12
from dx12lab._errors import InputError, warn
from dx12lab._progress import progress_bar
from dx12lab._units import Size
from dx12lab.feedback.audit_formats import Formats, as_shipped, resized, texel_bytes
from dx12lab.feedback.audit_survey import Survey, resolutions_of, unseen_masks
from dx12lab.feedback.audit_verdict import MUCH_OF_A_VIEW, RULES, conclusions, held_to
from dx12lab.feedback.needed_tiles import finest_in_tiles, needed_bytes, tiling_of
from dx12lab.feedback.settings import FULL_HD, Settings
from dx12lab.feedback.simulate import as_scene
from dx12lab.io.cameras import with_cameras
from dx12lab.io.source import File
from dx12lab.model.arguments import check_size, check_whole, optional
from dx12lab.model.rows import Columns, Integers
from dx12lab.model.sampler import Sampler, checked_sampler
from dx12lab.model.schema import (
    Schema,
    Table,
    boolean,
    byte_count,
    integer,
    label,
    real,
    reference,
    text,
    word,
)
from dx12lab.model.texture import Texture
from dx12lab.scene.camera import Camera
from dx12lab.scene.scene import Scene, slots_of

# It asks for the finest mips of any filter, so no saving rests on a game's choosing a cheaper one.
ANISOTROPIC_16X = Sampler(filter="anisotropic", max_anisotropy=16)
STATUSES = ("keep", "reduce", "too_small", "not_seen", "stand_in")
AT_EACH = ("needed_mip", "advised_width", "advised_height", "magnification", "saved_bytes")

_FLAT_COLOUR_SIDE = 8  # a texture this small is meant to be magnified
_SMALL_PART = 0.25

_TOTALS = (
    byte_count("advised_bytes", "With each texture at its advised size; those not seen are kept"),
    byte_count("saved_bytes", "What that saves"),
    byte_count("not_seen_bytes", "Of textures that no view shows, which are never a saving"),
    integer("too_small_count", "Textures that are magnified over much of a view"),
)
_TEXTURE = (
    text("name", "Its name"),
    integer("image", "Its index in a glTF file's images", "id"),
    text("slot", "What materials use it for"),
    word("status", "What to do; a stand-in is for a missing image, and has no figures", STATUSES),
    integer("width", "As it would ship", "texels"),
    integer("height", "As it would ship", "texels"),
    text("format", "As it would ship"),
    boolean("format_assumed", "It is source art, whose format comes from its slot or `formats`"),
    byte_count("bytes", "Its texels in all mips, as it would ship"),
    integer("pixels", "Visible pixels of all views", "pixels"),
    real("share", "Those, of all the views' pixels"),
    integer("needed_mip", "The finest that is needed; unknown if it is not seen", "mip"),
    integer("advised_width", "To use instead: the needed mip's, in whole blocks", "texels"),
    integer("advised_height", "To use instead", "texels"),
    byte_count("advised_bytes", "At that size"),
    byte_count("saved_bytes", "By that size; 0 if it is not seen or a stand-in"),
    integer("magnification", "A texel is wider than this over a tenth of a view, or 1", "pixels"),
    real("top_share", "Of the needed mip's tiles, those that some view wants"),
    byte_count("tiled_bytes", "The tiles that any view wants, up to the needed mip"),
    boolean("tiles_pay", "At most a quarter of those tiles is wanted, and tiles halve its bytes"),
    reference("view", "view", "The view that needs it most"),
)
_VIEW = (
    integer("camera", "Its frame in the scene's path", "id"),
    label("resolution", "resolution", "Its size"),
    *(real(axis, "Where the camera stands", "scene units") for axis in "xyz"),
    *(real(f"target_{axis}", "What it looks at", "scene units") for axis in "xyz"),
    real("fov", "Vertical", "degrees"),
)
_SIDES = (integer("width", "Its width", "pixels"), integer("height", "Its height", "pixels"))
_EACH = ("texture", "resolution")

AUDIT = Schema(
    "audit",
    (
        Table("texture", "A texture, by its position in the scene", _TEXTURE),
        Table("mip", "A mip, where 0 is the finest", ()),
        Table("view", "A camera at a resolution", _VIEW),
        Table("resolution", "A resolution on its own", (*_SIDES, *_TOTALS), labelled=True),
        RULES,
    ),
    variables=(
        byte_count("bytes", "Of all textures as they would ship, without stand-ins"),
        *_TOTALS,
        integer("stand_in_count", "Missing images, which are in no figure"),
        integer("ignored_pixels", "In each view, this many may want a finer mip", "pixels"),
        boolean("passed", "Every limit holds; only if there are limits", optional=True),
        integer(
            "mip_pixels",
            "Visible pixels of all views, by the whole part of their LOD, held within the chain",
            "pixels",
            dims=("texture", "mip"),
        ),
        integer("needed_mip_at", "The needed mip at each resolution", "mip", dims=_EACH),
        integer("advised_width_at", "The advised width at each resolution", "texels", dims=_EACH),
        integer("advised_height_at", "The advised height there", "texels", dims=_EACH),
        integer("magnification_at", "The magnification there", "pixels", dims=_EACH),
        byte_count("saved_bytes_at", "What that size saves", dims=_EACH),
    ),
)


def audit_textures(
    scene: Scene | str | os.PathLike[str],
    *,
    viewport: tuple[int, int] | str | Sequence[tuple[int, int] | str] = FULL_HD,
    sampler: Sampler = ANISOTROPIC_16X,
    cameras: File | None = None,
    formats: Formats = None,
    ignore_pixels: int = 10,
    max_unused: Size | None = None,
    max_total: Size | None = None,
    max_too_small: int | None = None,
) -> xr.Dataset:
    """The size that each texture needs in a scene's views, and the bytes that it would save.

    The cameras are the scene's path, else its file's own, else automatic. A texture that they do
    not see, or whose image is missing, gets no advice and saves nothing.

    Args:
        scene: A Scene, the name of a built-in one, or the path of a model.
        viewport: (width, height), or text such as "1440p", "4k" or "3440x1440". With a list,
            the advice is enough for all of them, and the variables that end in `_at` have each.
        sampler: The game's. The default asks for the finest mips, and so saves the least.
        cameras: A CSV file of them; or "auto", "orbit" or "standing", to ignore the scene's own.
        formats: What PNG, JPEG and other source art ships as: one format, or a dict by slot or
            by a pattern for names. By default BC5 for normals, BC4 for one channel, or else BC7.
        ignore_pixels: How many pixels of a texture may want a finer mip, in each view.
        max_unused: A limit on texels that nobody sees: mips above the needed one, and textures
            that are not seen. With any limit, the result has `passed` and a table `rule`.
        max_total: A limit on all the textures, as they would ship.
        max_too_small: A limit on the number of textures that are too small.

    >>> corners, uvs = [[0, 0, 0], [2, 0, 0], [0, 2, 0]], [[0, 1], [1, 1], [0, 0]]
    >>> wall = dx12lab.Texture(4096, 4096, "BC7_UNORM", name="wall")
    >>> scene = dx12lab.Scene().with_mesh(corners, uvs, [[0, 1, 2]], wall)
    >>> audit = dx12lab.audit_textures(scene.with_path([1, 1, 4], [1, 1, 0]), viewport="720p")
    >>> int(audit["texture_advised_width"][0]), int(audit["saved_bytes"]) >> 20
    (512, 21)
    """
    from dx12lab.feedback.geometry import Geometry  # which loads numba

    sizes, sampler = resolutions_of(viewport), checked_sampler(sampler)
    ignored = check_whole("ignore_pixels", ignore_pixels, 0, 1 << 30)
    limits = {
        "max_unused": optional(check_size, "max_unused", max_unused),
        "max_total": optional(check_size, "max_total", max_total),
        "max_too_small": optional(check_whole, "max_too_small", max_too_small, 0, 1 << 30),
    }
    given = with_cameras(as_scene(scene), cameras)
    if not given.textures:
        remedy = "Export it with texture coordinates and materials."
        raise InputError("The scene has no textures to audit", source=given.name, remedy=remedy)
    views, is_automatic = given.cameras.views, given.cameras.is_automatic
    scene, is_assumed = as_shipped(given, formats)
    if formats and not any(is_assumed):
        warn("No texture is source art, so the formats that were given change nothing.")
    geometry = Geometry(_tileable(scene))
    surveys = [
        Survey(geometry, Settings(size, sampler), is_sparse=is_automatic) for size in sizes.values()
    ]
    with progress_bar("Auditing textures", len(surveys) * len(views), "view") as bar:
        for survey in surveys:
            survey.look(scene.cameras, bar.update)
    for survey in surveys:
        if masks := unseen_masks(geometry.scene, survey):
            with progress_bar("Looking for alpha masks", len(views), "view") as bar:
                survey.look(scene.cameras, bar.update, Geometry(masks))

    alone = [_advice(scene, [survey], ignored) for survey in surveys]
    advice = _advice(scene, surveys, ignored)
    mip_pixels = np.sum([survey.pixels for survey in surveys], 0)
    mip_pixels = mip_pixels[:, : max(texture.mips for texture in scene.textures)]
    pixels = mip_pixels.sum(1)
    share = pixels / (len(views) * sum(map(math.prod, sizes.values())))
    textures = _described(scene) | advice | _tiles(scene, surveys, advice)
    textures |= {"format_assumed": is_assumed, "pixels": pixels, "share": share}
    totals = [_totals(each) for each in alone]
    widths, heights = zip(*sizes.values(), strict=True)
    result = AUDIT.build(
        {
            "texture": textures,
            "mip": {"id": np.arange(mip_pixels.shape[1])},
            "view": _views(views, list(sizes)),
            "resolution": {"id": list(sizes), "width": widths, "height": heights}
            | {name: [each[name] for each in totals] for name in totals[0]},
        },
        variables={
            **_totals(advice),
            **{f"{name}_at": np.stack([each[name] for each in alone], 1) for name in AT_EACH},
            "bytes": advice["bytes"].clip(0).sum(),
            "stand_in_count": (advice["status"] == "stand_in").sum(),
            "ignored_pixels": ignored,
            "mip_pixels": mip_pixels,
        },
        attrs={
            "scene": scene.name,
            "parameters": Settings(surveys[-1].viewport, sampler).as_json(),
        },
    )
    result = held_to(result, AUDIT, limits, scene)
    result.attrs |= conclusions(
        result, given, scene.cameras, sampler, [each.step for each in surveys]
    )
    # For the report's pictures. Unlike attributes, this is left behind when the result is saved.
    result.encoding["scene"] = scene
    return result


def _tileable(scene: Scene) -> Scene:
    """Pixels are counted by tile, so a format that has none borrows another's."""
    return scene.with_textures(
        each if d3d12.FORMATS[each.format].tileable else replace(each, format="R8G8B8A8_UNORM")
        for each in scene.textures
    )


def _described(scene: Scene) -> Columns:
    """A stand-in's size and format are made up, so they are not shown."""
    pairs = list(zip(scene.textures, scene.images, strict=True))
    return {
        "name": [texture.name or f"texture {at}" for at, texture in enumerate(scene.textures)],
        "image": [image.number for image in scene.images],
        "slot": [", ".join(slots) for slots in slots_of(scene)],
        "width": [-1 if image.is_stand_in else texture.width for texture, image in pairs],
        "height": [-1 if image.is_stand_in else texture.height for texture, image in pairs],
        "format": ["" if image.is_stand_in else texture.format for texture, image in pairs],
    }


def _advice(scene: Scene, surveys: list[Survey], ignored: int) -> Columns:
    """What is enough at all of these resolutions."""
    textures, rows = scene.textures, np.arange(len(scene.textures))
    is_stand_in = np.array([image.is_stand_in for image in scene.images])
    each = np.stack([survey.needed_mips(ignored) for survey in surveys])
    is_judged = (each >= 0).any(0) & ~is_stand_in
    needed = np.where(is_judged, np.where(each < 0, each.max(), each).min(0), -1)
    advised = [_advised(*pair) for pair in zip(textures, needed.tolist(), strict=True)]
    before, after = (np.array(list(map(texel_bytes, side))) for side in (textures, advised))

    shares = np.stack([survey.magnified.pixels / math.prod(survey.viewport) for survey in surveys])
    doublings = (shares >= MUCH_OF_A_VIEW).any(0).sum(1)
    is_flat = np.array([max(each.width, each.height) <= _FLAT_COLOUR_SIDE for each in textures])
    doublings[is_flat | (needed != 0)] = 0
    is_small = doublings > 0
    worst = [
        np.where(is_small, survey.magnified.of(doublings - 1), survey.finer.of(needed))
        for survey in surveys
    ]
    counts, camera = np.stack(worst, 1)
    resolution = counts.argmax(0)
    conditions = [is_stand_in, ~is_judged, is_small, after < before]
    return {
        "status": np.select(conditions, ["stand_in", "not_seen", "too_small", "reduce"], "keep"),
        "bytes": np.where(is_stand_in, -1, before),
        "needed_mip": needed,
        "advised_width": np.where(is_judged, [each.width for each in advised], -1),
        "advised_height": np.where(is_judged, [each.height for each in advised], -1),
        "advised_bytes": np.where(is_judged, after, -1),
        "saved_bytes": before - after,
        "magnification": np.where(is_judged, 1 << doublings, -1),
        "view": np.where(is_judged, resolution * scene.frames + camera[resolution, rows], -1),
    }


def _advised(texture: Texture, needed: int) -> Texture:
    smaller = resized(texture, max(needed, 0))
    return smaller if texel_bytes(smaller) < texel_bytes(texture) else texture


def _totals(advice: Columns) -> dict[str, int]:
    size, saved = advice["bytes"].clip(0), advice["saved_bytes"].sum()
    return {
        "advised_bytes": size.sum() - saved,
        "saved_bytes": saved,
        "not_seen_bytes": size[advice["status"] == "not_seen"].sum(),
        "too_small_count": (advice["status"] == "too_small").sum(),
    }


def _tiles(scene: Scene, surveys: list[Survey], advice: Columns) -> Columns:
    counter, min_mip = surveys[0].counter, np.min([survey.min_mip for survey in surveys], 0)
    tiled: Integers = np.full(len(scene.textures), -1)
    share = np.full(len(tiled), np.nan)
    has_tiles = [d3d12.FORMATS[texture.format].tileable for texture in scene.textures]
    for at in np.flatnonzero((advice["needed_mip"] >= 0) & has_tiles).tolist():
        texture, region, mip = scene.textures[at], counter.regions[at], advice["needed_mip"][at]
        shape, start = texture.map_shape(region), counter.starts[at]
        cells = min_mip[start : start + math.prod(shape)].reshape(shape).clip(np.uint8(mip))
        tiled[at] = needed_bytes(texture, region, cells) * texture.array_size
        is_packed = mip >= tiling_of(texture).standard_mips
        share[at] = 1 if is_packed else (finest_in_tiles(texture, region, cells, mip) <= mip).mean()
    pays = (share <= _SMALL_PART) & (2 * tiled <= advice["advised_bytes"])
    return {"top_share": share, "tiled_bytes": tiled, "tiles_pay": pays}


def _views(cameras: Sequence[Camera], resolutions: list[str]) -> Columns:
    rows = np.array([(*each.position, *each.target, each.fov) for each in cameras])
    columns = np.tile(rows.T, len(resolutions))
    return {
        "camera": np.tile(np.arange(len(cameras)), len(resolutions)),
        "resolution": np.repeat(np.array(resolutions, object), len(cameras)),
        **{field.name: values for field, values in zip(_VIEW[2:], columns, strict=True)},
    }
