"""A scene's textures as they would ship: source art in a BC format, in whole blocks."""

from collections.abc import Mapping
from dataclasses import replace
from functools import lru_cache

import numpy as np

from dx12lab import d3d12
from dx12lab._errors import InputError
from dx12lab._units import align_up, normalise_word
from dx12lab.heaps.names import matches
from dx12lab.model.texture import Texture
from dx12lab.scene.scene import Scene, slots_of

Formats = str | Mapping[str, str] | None

_DECODED = "R8G8B8A8_UNORM"  # what `load` makes of source art
LONGEST_SIDE = 16384  # D3D12_REQ_TEXTURE2D_U_OR_V_DIMENSION
_ANY_CHANNELS = "BC7_UNORM"
_COLOURS = ("baseColor", "emissive", "diffuse", "sheenColor", "specularColor", "ambient")
_ONE_CHANNEL = (
    *("occlusion", "clearcoat", "clearcoatRoughness", "transmission", "thickness", "specular"),
    *("sheenRoughness", "iridescence", "iridescenceThickness"),
    *("roughness", "metallic", "glossiness", "opacity", "displacement"),
)
_BY_SLOT = {
    **dict.fromkeys(_COLOURS, "BC7_UNORM_SRGB"),
    **dict.fromkeys(("normal", "clearcoatNormal"), "BC5_UNORM"),
    **dict.fromkeys(_ONE_CHANNEL, "BC4_UNORM"),
    "metallicRoughness": _ANY_CHANNELS,
}


def as_shipped(scene: Scene, formats: Formats) -> tuple[Scene, list[bool]]:
    """The scene with its source art in the formats of its slots, and which textures that is."""
    slots, chosen = slots_of(scene), _chosen(scene, formats)
    is_art = [
        image.is_source_art and not image.is_stand_in and texture.format == _DECODED
        for texture, image in zip(scene.textures, scene.images, strict=True)
    ]
    textures = list(scene.textures)
    for at, texture in enumerate(scene.textures):
        halvings = ((max(texture.width, texture.height) - 1) // LONGEST_SIDE).bit_length()
        if is_art[at]:
            shipped = replace(texture, format=chosen[at] or _usual(slots[at]))
            textures[at] = resized(shipped, halvings)
        elif halvings:
            problem = f"The texture {texture.name!r} is larger than Direct3D allows"
            remedy = f"Give it at most {LONGEST_SIDE:,} texels a side."
            raise InputError(problem, source=scene.name, remedy=remedy)
    return scene.with_textures(textures), is_art


def resized(texture: Texture, mip: int) -> Texture:
    """The texture that has this mip on top. Direct3D wants whole blocks, so sides round up."""
    block = d3d12.FORMATS[texture.format]
    width = align_up(-(-texture.width // (1 << mip)), block.block_width)
    height = align_up(-(-texture.height // (1 << mip)), block.block_height)
    has_all_mips = texture.mips == max(texture.width, texture.height).bit_length()
    mips = 0 if has_all_mips else texture.mips - mip
    return replace(texture, width=width, height=height, mips=mips)


@lru_cache(4096)
def _payload(width: int, height: int, format: str, mips: int, slices: int) -> int:
    desc = d3d12.ResourceDesc.texture2d(width, height, format, mip_levels=mips)
    return int(d3d12.allocation_info(desc).payload) * slices


def texel_bytes(texture: Texture) -> int:
    """Of all its mips, without a driver's padding."""
    whole = resized(texture, 0)
    return _payload(whole.width, whole.height, whole.format, whole.mips, whole.array_size)


def _usual(slots: tuple[str, ...]) -> str:
    """An image that serves several slots keeps all its channels."""
    formats = {_BY_SLOT.get(slot, _ANY_CHANNELS) for slot in slots}
    is_packed = len(formats) != 1 or (len(slots) > 1 and "BC4_UNORM" in formats)
    return _ANY_CHANNELS if is_packed else formats.pop()


def _chosen(scene: Scene, formats: Formats) -> list[str]:
    """The user's format for each texture, or "". The first key that fits decides."""
    rules = {"*": formats} if isinstance(formats, str) else {} if formats is None else formats
    if not isinstance(rules, Mapping) or not all(isinstance(key, str) for key in rules):
        raise InputError(
            f"formats cannot be {formats!r:.60}",
            remedy='Give one format, or one for each slot or name, as in {"normal": "BC5_UNORM"}.',
        )
    names = np.array([texture.name for texture in scene.textures], object)
    slots = [set(map(normalise_word, each)) for each in slots_of(scene)]
    known = set(map(normalise_word, _BY_SLOT)).union(*slots)
    chosen = np.full(len(names), "", object)
    for key, name in rules.items():
        slot = "" if {"*", "?"} & set(key) else normalise_word(key)
        fits = np.array([slot in each for each in slots]) if slot in known else matches(names, key)
        if slot not in known and not fits.any():
            raise InputError(
                f"No slot or texture is called {key!r}",
                remedy=f"Give a pattern for names, or a slot such as {', '.join(_COLOURS[:2])}, "
                "normal, metallicRoughness or occlusion.",
            )
        chosen[fits & (chosen == "")] = _format_name(name)
    return chosen.tolist()


def _format_name(format: str) -> str:
    """A DXGI name, which for BC1 to BC7 may stop after the number."""
    short = isinstance(format, str) and f"{format.upper()}_UNORM" in d3d12.FORMATS
    name = Texture(4, 4, f"{format}_UNORM" if short else format).format
    if d3d12.FORMATS[name].kind not in ("plain", "bc") or not d3d12.FORMATS[name].tileable:
        raise InputError(f"Art cannot ship as {name}", remedy='Give a format such as "BC1_UNORM".')
    return name
