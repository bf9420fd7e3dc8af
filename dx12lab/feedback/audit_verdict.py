"""An audit's limits, and its answer in words."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np
import xarray as xr

from dx12lab._units import counted, format_bytes, listed
from dx12lab.model.notices import Notice, notice_attrs, with_doubts
from dx12lab.model.rows import column, records
from dx12lab.model.sampler import Sampler
from dx12lab.model.schema import Schema, Table, text, word
from dx12lab.scene.camera import Cameras
from dx12lab.scene.scene import Scene

MUCH_OF_A_VIEW = 0.1

RULES = Table(
    "rule",
    "A limit that was given",
    (
        word(
            "status",
            "Unanswered if what could not be judged might decide it",
            ("unanswered", "passed", "failed"),
        ),
        text("message", "The result in words"),
    ),
    optional=True,
    labelled=True,
)


def held_to(
    audit: xr.Dataset, schema: Schema, limits: dict[str, int | None], scene: Scene
) -> xr.Dataset:
    """With `passed` and a row for each limit that is not None, if any is."""
    rules = {
        name: _held(audit, name, most, scene) for name, most in limits.items() if most is not None
    }
    if not rules:
        return audit
    statuses, messages = zip(*rules.values(), strict=True)
    audit["passed"] = schema.variable("passed", set(statuses) == {"passed"})
    return audit.assign_coords(
        rule=RULES.coordinate(rules),
        rule_status=schema.variable("rule_status", statuses),
        rule_message=schema.variable("rule_message", messages),
    )


def _held(audit: xr.Dataset, name: str, most: int, scene: Scene) -> tuple[str, str]:
    """The status of one limit, and a sentence."""
    unseen, doubts = int(audit["not_seen_bytes"]), []
    if name == "max_total":
        figure = int(audit["bytes"])
        fact, limit = f"The textures take {format_bytes(figure)}", format_bytes(most)
    elif name == "max_unused":
        figure = int(audit["saved_bytes"])
        fact, limit = f"Top mips that no view needs take {format_bytes(figure)}", format_bytes(most)
        if figure + unseen > most:
            doubts.append(f"another {format_bytes(unseen)} is in textures that were not seen")
        elif unseen:
            fact += f", and textures that were not seen {format_bytes(unseen)}"
    else:
        figure = int(audit["too_small_count"])
        fact, limit = f"{_are(figure)} too small", f"{most:,}"
        if figure + (count := _count(audit, "not_seen")) > most:
            doubts.append(f"{_are(count)} not seen")
    if missing := int(audit["stand_in_count"]):
        doubts.append(f"{_are(missing, 'image')} missing")
    if any(notice.hides for notice in scene.notices) and not missing:
        doubts.append("a part of the file was not read")
    if figure > most:
        return "failed", f"{fact}, over the limit of {limit}."
    if doubts:
        return (
            "unanswered",
            f"{fact}, but {' and '.join(doubts)}, so the limit of {limit} may not hold.",
        )
    return "passed", f"{fact}, within the limit of {limit}."


def conclusions(
    audit: xr.Dataset, scene: Scene, cameras: Cameras, sampler: Sampler, steps: list[int]
) -> dict[str, Any]:
    """The attributes in words. `steps` are the pixels between samples, at each resolution."""
    resolutions = " and ".join(column(audit, "resolution"))
    conditions = f"Seen from {cameras.phrase} at {resolutions}, with {_filtering(sampler)}."
    sentences = [*_limits(audit), _sizes(audit), conditions, _camera_doubt(scene, cameras)]
    sentences += [*_exceptions(audit), _pricing(audit)]
    notices = [*scene.notices, *_notes(audit, scene)]
    method = (
        "Simulated on the CPU; other cameras, such as a cutscene's, may need finer mips. In each "
        f"view, {counted(audit['ignored_pixels'], 'pixel')} of a texture may want a finer mip than "
        "the advised one."
    )
    if max(steps) > 1:
        every = " or ".join(dict.fromkeys(str(step**2) for step in steps))
        method += f" Automatic views are counted from one pixel in {every}."
    verdict = with_doubts(" ".join(filter(None, sentences)), notices)
    return {"verdict": verdict, "simulated": method, **notice_attrs(notices)}


def _camera_doubt(scene: Scene, cameras: Cameras) -> str:
    """About cameras that the user did not choose, if a player may well go nearer."""
    if scene.path:
        return ""
    if scene.file_cameras:
        return "A player may go nearer than the file's cameras do: compare with automatic ones."
    if cameras.is_walk:
        return (
            "The scene was taken for an object, which is always seen whole. If a player goes "
            "nearer, give cameras, or the eye height of a level."
        )
    boxes = np.concatenate([mesh.boxes for mesh in scene.meshes]).reshape(-1, 3)
    extent = dict(zip("xyz", np.ptp(boxes, axis=0), strict=True))
    least = min(extent, key=extent.__getitem__)
    if extent[scene.up] > 2 * extent[least]:
        return f"The level is far thinner along {least}: if that is up, give it as the up axis."
    return ""


def _filtering(sampler: Sampler) -> str:
    name = f"{sampler.anisotropy}x anisotropic" if sampler.anisotropy > 1 else sampler.filter
    usual = Sampler()
    others = [
        f", {field} {getattr(sampler, field):g}"
        for field in ("bias", "min_lod", "max_lod")
        if getattr(sampler, field) != getattr(usual, field)
    ]
    return f"{name} filtering{''.join(others)}"


def _limits(audit: xr.Dataset) -> list[str]:
    if "passed" not in audit:
        return []
    rules = records(audit, "rule")
    bad = [rule for rule in rules if rule["status"] != "passed"]
    has_failed = any(rule["status"] == "failed" for rule in bad)
    headline = "Failed." if has_failed else "Not passed." if bad else "Passed."
    return [headline, *(rule["message"] for rule in bad or rules)]


def _sizes(audit: xr.Dataset) -> str:
    seen, smaller = (
        np.count_nonzero(column(audit, "texture_needed_mip") >= 0),
        _count(audit, "reduce"),
    )
    if not seen:
        return "No texture could be judged."
    total = format_bytes(audit["bytes"])
    if not smaller:
        which = counted(seen, "texture")
        return (
            f"No smaller size is advised for the {which} that could be judged, of {total} in all."
        )
    sentence = (
        f"{smaller:,} of {counted(audit.sizes['texture'], 'texture')} can be smaller, which saves "
        f"{format_bytes(audit['saved_bytes'])} of {total}."
    )
    if audit.sizes["resolution"] > 1:
        rows = records(audit, "resolution")
        alone = ", ".join(f"{format_bytes(row['saved_bytes'])} at {row['id']}" for row in rows)
        sentence += f" For one resolution alone it is {alone}."
    return sentence


def _exceptions(audit: xr.Dataset) -> Iterator[str]:
    if count := _count(audit, "too_small"):
        yield f"{_are(count)} too small for some view."
    if count := int(column(audit, "texture_tiles_pay").sum()):
        yield f"Tiles would pay for {counted(count, 'texture')}."
    if count := _count(audit, "not_seen"):
        yield (
            f"{_are(count)} not seen from these cameras ({format_bytes(audit['not_seen_bytes'])}), "
            "which is not counted as a saving."
        )
    if count := _count(audit, "stand_in"):
        yield f"{_are(count, 'image')} missing, and in no figure."


def _pricing(audit: xr.Dataset) -> str:
    formats = column(audit, "texture_format")[column(audit, "texture_format_assumed")]
    short = Counter(name.partition("_")[0] for name in formats)
    each = ", ".join(f"{count:,} as {name}" for name, count in short.most_common())
    return each and f"Source images are priced as they would ship: {each}."


def _notes(audit: xr.Dataset, scene: Scene) -> Iterator[Notice]:
    rows = list(zip(records(audit, "texture"), scene.textures, strict=True))
    rounded = [
        row["name"]
        for row, given in rows
        if row["format_assumed"] and (row["width"], row["height"]) != given.mip_size(0)
    ]
    if rounded:
        yield Notice(
            f"These are priced at the nearest size that Direct3D and BC allow: {listed(rounded)}."
        )
    cut_short = [
        row["name"]
        for row, given in rows
        if row["needed_mip"] == given.mips - 1
        and max(given.mip_size(given.mips - 1)) > 4
        and row["status"] != "too_small"
    ]
    if cut_short:
        yield Notice(
            f"These may need less, but have no coarser mip to judge by: {listed(cut_short)}."
        )


def _count(audit: xr.Dataset, status: str) -> int:
    return int(np.count_nonzero(column(audit, "texture_status") == status))


def _are(count: int, noun: str = "texture") -> str:
    return f"{counted(count, noun)} {'is' if count == 1 else 'are'}"
