"""Feedback: for each frame, the finest mip that each region of each texture was asked for.

The maps of all textures lie end to end along `region`, each one row by row. `min_mip` and
`region_used` may be lazy and larger than memory: read them through `frame_blocks`.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from dx12lab._errors import InputError
from dx12lab.model.arguments import plain
from dx12lab.model.capture_rules import row_problem
from dx12lab.model.frames import block_slices
from dx12lab.model.rows import Integers, Mask, positions
from dx12lab.model.schema import Field, Schema, Table, boolean, byte_count, integer, real, text
from dx12lab.model.texture import Region, Texture, checked_region

NOT_SAMPLED = 255

TEXTURE = Table(
    "texture",
    "A 2D texture, or one slice of an array, and the grid of regions laid over it",
    (
        text("name", "The texture's name"),
        text("format", "Its DXGI format, without the prefix"),
        integer("width", "Width of mip 0", "texels"),
        integer("height", "Height of mip 0", "texels"),
        integer("mips", "Mips in its chain"),
        integer("region_width", "Width of a region, in mip 0", "texels"),
        integer("region_height", "Height of a region, in mip 0", "texels"),
        integer("map_width", "Regions in a row of its map"),
        integer("map_height", "Rows of regions in its map"),
        integer("first_region", "Its top left region; the others follow, row by row", "id"),
        boolean("stand_in", "Its image is missing, so its size is made up", optional=True),
    ),
)


def _feedback_problems(feedback: xr.Dataset) -> Iterator[str]:
    """Leaves the values of `min_mip` unread: consumers limit them to each texture's mips."""
    if not feedback.indexes["frame"].is_monotonic_increasing:
        yield "frames must be in increasing order"
    if problems := list(texture_problems(feedback)):
        yield from problems
        return
    first = feedback["texture_first_region"].values
    counts = feedback["texture_map_width"].values * feedback["texture_map_height"].values
    start = positions(feedback, "region", first)
    last = positions(feedback, "region", first + counts - 1)
    broken = (start < 0) | (last - start != counts - 1)
    if not feedback.indexes["region"].is_monotonic_increasing:
        yield "regions must be in increasing order"
    yield from row_problem(feedback, "texture", broken, "lacks some of its regions")


def texture_problems(data: xr.Dataset) -> Iterator[str]:
    """What is wrong with the `texture` table of a Feedback or a Run."""
    columns = ("region_width", "region_height", "map_width", "map_height")
    grids = zip(*(data[f"texture_{name}"].values.tolist() for name in columns), strict=True)
    for id_, row, grid in zip(data["texture"].values, _texture_rows(data), grids, strict=True):
        try:
            texture = Texture(row[0], row[1], row[2], mips=row[3])
            rows, columns_ = texture.map_shape(checked_region(texture, grid[:2], oversize=True))
        except InputError as error:
            yield f"texture {id_} is impossible: {error.problem}"
            return
        if (columns_, rows) != grid[2:]:
            yield f"texture {id_} needs a map {columns_} regions wide and {rows} high"
            return


FEEDBACK = Schema(
    "feedback",
    (
        Table(
            "frame",
            "A frame that was drawn, by its number",
            (byte_count("needed_bytes", "Tiles that it asks for, and the tails", optional=True),),
        ),
        TEXTURE,
        Table("region", "A cell of one texture's MinMip map", ()),
    ),
    variables=(
        byte_count("needed_bytes", "Simulated: the most that one frame asks for", optional=True),
        byte_count("full_chain_bytes", "Simulated: size of all mips", optional=True),
        real("sampled_share", "Recorded: share of the regions sampled in a frame", optional=True),
        Field(
            "min_mip",
            "The finest mip asked for in the region; 255 if it was not sampled",
            "mip",
            np.uint8,
            NOT_SAMPLED,
            dims=("frame", "region"),
        ),
        Field(
            "region_used",
            "MipRegionUsed: in the region at (x, y), bit m is cell (x >> m, y >> m) of mip m",
            "bits",
            np.uint32,
            0,
            optional=True,
            dims=("frame", "region"),
        ),
        Field(
            "reported",
            "Whether the texture's map was read back in this frame. If not, its values say "
            "nothing. Without this variable, every texture reported in every frame",
            "boolean",
            np.bool_,
            True,
            optional=True,
            dims=("frame", "texture"),
        ),
    ),
    attributes={
        "verdict": "What the frames ask for, in a sentence",
        "simulated": "How it was simulated; absent if it was recorded on a GPU",
        "notices": "What its scene or its log lacks, a line for each",
        "scene": "The name of the scene that it was simulated from",
        "parameters": "The options of the simulation, as JSON",
    },
    version=1,
    rules=_feedback_problems,
)


def region_counts(textures: Sequence[Texture], regions: Sequence[Region]) -> Integers:
    """How many cells each texture's map has."""
    shapes = (texture.map_shape(region) for texture, region in zip(textures, regions, strict=True))
    return np.array([rows * columns for rows, columns in shapes], np.int64)


def _texture_columns(textures: Sequence[Texture], regions: Sequence[Region]) -> dict[str, Any]:
    """The `texture` table for these textures, each with its (width, height) of a region."""
    shapes = [texture.map_shape(region) for texture, region in zip(textures, regions, strict=True)]
    counts = region_counts(textures, regions)
    return {
        "name": [texture.name or f"texture {i}" for i, texture in enumerate(textures)],
        "format": [texture.format for texture in textures],
        "width": [texture.width for texture in textures],
        "height": [texture.height for texture in textures],
        "mips": [texture.mips for texture in textures],
        "region_width": [region[0] for region in regions],
        "region_height": [region[1] for region in regions],
        "map_width": [shape[1] for shape in shapes],
        "map_height": [shape[0] for shape in shapes],
        "first_region": np.cumsum(counts) - counts,
    }


def build_feedback(
    textures: Sequence[Texture],
    regions: Sequence[Region],
    min_mip: NDArray[np.uint8] | xr.Variable,
    *,
    region_used: NDArray[np.uint32] | xr.Variable | None = None,
    reported: Mask | None = None,
    stand_ins: Sequence[bool] = (),
    frames: Any = None,
    figures: Mapping[str, Any] | None = None,
    attrs: Mapping[str, Any] | None = None,
) -> xr.Dataset:
    """A Feedback. For a lazy `min_mip`, pass a variable from `dx12lab.model.frames`."""
    frame_count, region_count = min_mip.shape
    given: dict[str, Any] = {"min_mip": min_mip, "region_used": region_used, "reported": reported}
    given |= figures or {}
    marked = {"stand_in": np.array(stand_ins)} if any(stand_ins) else {}
    return FEEDBACK.build(
        {
            "frame": {"id": np.arange(frame_count) if frames is None else frames},
            "texture": _texture_columns(textures, regions) | marked,
            "region": {"id": np.arange(region_count)},
        },
        variables={name: values for name, values in given.items() if values is not None},
        attrs=attrs,
    )


def textures_of(data: xr.Dataset) -> list[Texture]:
    """The rows of the `texture` table of a Feedback or a Run."""
    return [
        Texture(width, height, dxgi, mips=mips, name=name)
        for width, height, dxgi, mips, name in _texture_rows(data)
    ]


def texture_labels(data: xr.Dataset, fit: Callable[[str], str] = str) -> list[str]:
    """The names of a Feedback's or a Run's textures as they are shown, shortened by `fit`.

    Stand-ins are marked, and labels that would be equal end in their ids, as in "rock #3".
    """
    stored = data.variables
    ids, names = (stored[name].values.tolist() for name in ("texture", "texture_name"))
    labels = [fit(name) or "texture" for name in names]
    if "texture_stand_in" in stored:
        pairs = zip(labels, stored["texture_stand_in"].values, strict=True)
        labels = [f"(stand-in) {label}" if is_stand_in else label for label, is_stand_in in pairs]
    counts, numbered = Counter(labels), list(map("{} #{}".format, labels, ids))
    counts.update(numbered)  # a texture may be named "rock #3"
    return [each if counts[each] == 1 else numbered[at] for at, each in enumerate(labels)]


def regions_of(data: xr.Dataset) -> list[Region]:
    """Each texture's (width, height) of a region."""
    sides = (data[f"texture_region_{side}"].values.tolist() for side in ("width", "height"))
    return list(zip(*sides, strict=True))


def region_starts(feedback: xr.Dataset) -> Integers:
    """The position along `region` at which each texture's map starts."""
    return positions(feedback, "region", feedback["texture_first_region"].values)


def find_texture(data: xr.Dataset, texture: int | str) -> int:
    """The position of the texture with this id, name or label."""
    texture = plain(texture)
    names = data["texture_name"].values.tolist()
    if isinstance(texture, str) and texture not in names:
        names = texture_labels(data)
    keys = names if isinstance(texture, str) else data["texture"].values.tolist()
    if not isinstance(texture, str | int | float) or texture not in keys:
        raise InputError(
            f"There is no texture {texture!r}",
            remedy=f"Give an id, or a name such as {', '.join(map(repr, names[:5]))}.",
        )
    return keys.index(texture)


def reports(feedback: xr.Dataset, frames: int | slice = slice(None)) -> Mask:
    """`reported` for the frames at these positions, whether or not it is stored."""
    if "reported" in feedback:
        return feedback.variables["reported"][frames].values
    return np.broadcast_to(True, (feedback.sizes["frame"], feedback.sizes["texture"]))[frames]


def frame_blocks(feedback: xr.Dataset) -> Iterator[tuple[slice, NDArray[np.uint8], Mask]]:
    """All frames, as many at a time as fit in 64 MiB: their positions, `min_mip` and `reported`."""
    for block in block_slices(feedback.sizes["frame"], feedback.sizes["region"]):
        yield block, feedback.variables["min_mip"][block].values, reports(feedback, block)


def _texture_rows(data: xr.Dataset) -> Iterator[tuple[Any, ...]]:
    names = ("width", "height", "format", "mips", "name")
    return zip(*(data[f"texture_{name}"].values.tolist() for name in names), strict=True)
