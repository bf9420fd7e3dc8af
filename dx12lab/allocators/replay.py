"""`replay`: the same requests, placed by another allocator or with other settings."""

import dataclasses
import json
from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr

from dx12lab._errors import InputError, check_choice, warn
from dx12lab._units import MAX_BYTES, Size, counted, format_bytes, parse_size
from dx12lab.allocators.requests import UPPER, Asked, Requests, pool_requests, virtual_requests
from dx12lab.allocators.settings import Pool, Settings, optional, positive_size
from dx12lab.model.allocator_schema import ALGORITHMS, STRATEGIES
from dx12lab.model.arrays import check_flag, check_whole
from dx12lab.model.deriving import derived_capture, require_map
from dx12lab.model.rows import Integers, positions, sum_by, take

ALLOCATORS = ("d3d12ma", *ALGORITHMS)
_TITLES = {"tlsf": "TLSF", "linear": "The linear allocator"}
_KEPT = ("event", "marker", "resource", "request", "rename")
_NO_SETTINGS = Settings(None, None, False, None, True, False, None, None, None, {})


def replay(
    capture: xr.Dataset,
    *,
    allocator: str = "d3d12ma",
    strategy: str = "default",
    block_size: Size | None = None,
    heap_tier: int | None = None,
    fixed_blocks: bool = False,
    committed_threshold: Size | None = None,
    commit_small_buffers: bool = True,
    commit_msaa: bool = False,
    tight_alignment: bool | None = None,
    budget: Size | None = None,
    system_budget: Size | None = None,
    pools: Mapping[str, Mapping[str, Any]] | None = None,
) -> xr.Dataset:
    """The same resources and events, placed exactly as D3D12MA 3.2 would place them.

    A request that fails stays as a resource without a placement. The attributes
    `peak_heap_bytes`, `peak_heap_count`, `heaps_created`, `committed_count` and `failures` hold
    the headline figures. A single dump has no history, so its replay is only a packing estimate.

    Args:
        capture: A requests CSV, an event log, or dumps.
        allocator: "d3d12ma" for its pools, or "tlsf" or "linear" for one virtual block. The
            keywords after `block_size` are for "d3d12ma" alone.
        strategy: "default", "min_memory", "min_time" or "min_offset", for each request that does
            not name its own.
        block_size: Of the default pools (as recorded, else 64 MiB), and of custom pools that
            nothing else describes. For a virtual block, its size; by default, just enough.
        heap_tier: 1 keeps buffers, textures and targets apart. As recorded, else 2.
        fixed_blocks: Every default block has the full size. D3D12MA starts at an eighth.
        committed_threshold: Larger requests get a heap of their own. D3D12MA's is half a block.
        commit_small_buffers: False is DONT_PREFER_SMALL_BUFFERS_COMMITTED.
        commit_msaa: True is MSAA_TEXTURES_ALWAYS_COMMITTED.
        tight_alignment: True packs buffers of known width at 256 bytes, and False at 64 KiB.
        budget: Of video memory; by default there is no limit.
        system_budget: Of system memory, where upload and readback heaps lie.
        pools: Custom pools by name, each a dict of `block_size`, `min_blocks`, `max_blocks`,
            `min_alignment`, `algorithm` and `heap_type`. With `match` (a pattern for names),
            `kind` or `max_size`, a pool takes those requests from the default pools.
    """
    check_choice("allocator", allocator, ALLOCATORS)
    check_choice("strategy", strategy, STRATEGIES)
    pools = {} if pools is None else pools
    if not isinstance(pools, Mapping) or not all(isinstance(k, str) for k in pools):
        raise InputError(
            "pools must map names to settings", remedy='{"small": {"max_size": 65536}}'
        )
    settings = Settings(
        optional(positive_size, block_size, "block_size"),
        None if heap_tier is None else check_whole("The heap tier", heap_tier, 1, 2),
        check_flag("fixed_blocks", fixed_blocks),
        optional(parse_size, committed_threshold, "committed_threshold"),
        check_flag("commit_small_buffers", commit_small_buffers),
        check_flag("commit_msaa", commit_msaa),
        None if tight_alignment is None else check_flag("tight_alignment", tight_alignment),
        optional(parse_size, budget, "budget"),
        optional(parse_size, system_budget, "system_budget"),
        dict(pools),
    )
    require_map(capture)
    served, left_out = _with_own_memory(capture)
    asked = Asked(served, strategy)
    if allocator == "d3d12ma":
        requests, described = pool_requests(asked, settings)
    elif dataclasses.replace(settings, block_size=None) != _NO_SETTINGS:
        raise InputError(
            "A virtual block has only a strategy and a block_size",
            remedy='Leave out the other keywords, or use allocator="d3d12ma".',
        )
    else:
        requests = virtual_requests(asked)
        described = [_virtual_block(requests, allocator, settings.block_size)]
    if (requests.mode & UPPER).any() and all(pool.algorithm != "linear" for pool in described):
        warn("Only the linear allocator has an upper stack, so alloc_upper was taken as alloc.")

    from dx12lab.allocators.history import replayed_tables

    tables = replayed_tables(served, requests, described, settings, virtual=allocator != "d3d12ma")
    tables["resource"] = {"size": asked.size, "alignment": asked.alignment}
    figures = _figures(tables, len(asked.size))
    attrs = figures | {
        "simulated": _caveats(capture, allocator, np.count_nonzero(asked.unaligned), left_out),
        "parameters": json.dumps(
            {"allocator": allocator, "strategy": strategy, **dataclasses.asdict(settings)},
            default=str,
        ),
        "verdict": _verdict(capture, allocator, described, figures),
    }
    if allocator == "d3d12ma":
        attrs["heap_tier"] = 1 if described[0].flags else 2
    return derived_capture(served, tables, keep=_KEPT, attrs=attrs)


def _with_own_memory(capture: xr.Dataset) -> tuple[xr.Dataset, int]:
    """Without the resources that no allocator is asked for, and how many those are."""
    start, stop = capture["resource_start"].values, capture["resource_stop"].values
    own = ~capture["resource_reserved"].values & (capture["resource_size"].values > 0)
    own &= start < stop
    if "resource_host" in capture:
        own &= capture["resource_host"].values < 0
    if own.all():
        return capture, 0
    rows = {"resource": own}
    for table in ("placement", "request", "rename"):
        if table in capture.dims:
            at = positions(capture, "resource", capture[f"{table}_resource"])
            rows[table] = take(own, at, False)
    return capture.isel(rows), int(np.count_nonzero(~own))


def _virtual_block(requests: Requests, algorithm: str, size: int | None) -> Pool:
    if size is None:  # more than enough; the result is trimmed to what was used
        needed = sum(each.sum(dtype=np.float64) for each in (requests.size, requests.alignment))
        size = min(int(2 * needed) + 1, MAX_BYTES)
    return Pool("virtual", "unknown", size, True, True, -1, algorithm, 1, 1, 1)


def _figures(tables: Mapping[str, Any], requests: int) -> dict[str, Any]:
    heap = tables["heap"]
    # Heaps change at few events, so only those are visited.
    events, at = np.unique(np.concatenate([heap["start"], heap["stop"]]), return_inverse=True)

    def peak(amount: Integers) -> int:
        changes = sum_by(at, np.concatenate([amount, -amount]), len(events))
        return int(np.cumsum(changes).max(initial=0))

    return {
        "peak_heap_bytes": peak(heap["size"]),
        "peak_heap_count": peak(np.ones_like(heap["size"])),
        "heaps_created": len(heap["size"]),
        "committed_count": int(np.count_nonzero(heap["kind"] == "committed")),
        "failures": requests - len(tables["placement"]["resource"]),
    }


def _caveats(capture: xr.Dataset, allocator: str, inferred: Any, left_out: int) -> str:
    what = "D3D12MA 3.2's pools" if allocator == "d3d12ma" else f"a {allocator} virtual block"
    sentences = [f"Placed by a model of {what}."]
    if capture.sizes["event"] == 1:
        sentences.append("A packing estimate from one state, not a forecast of long play.")
    elif capture.attrs.get("sampled"):
        sentences.append("An estimate, since what came and went between dumps was not seen.")
    if inferred:
        sentences.append(f"{counted(inferred, 'alignment was', 'alignments were')} inferred.")
    if left_out:
        sentences.append(
            f"Left out: {counted(left_out, 'resource')} without memory of their own "
            "(reserved, inside another, empty or never live)."
        )
    return " ".join(sentences)


def _verdict(capture: xr.Dataset, allocator: str, pools: list[Pool], figures: Any) -> str:
    label = "Packing estimate: " if capture.sizes["event"] == 1 else ""
    size, failures = format_bytes(figures["peak_heap_bytes"]), figures["failures"]
    outcome = (
        f"{counted(failures, 'request fails', 'requests fail')}" if failures else "no request fails"
    )
    if allocator != "d3d12ma":
        return f"{label}{_TITLES[allocator]} in one block of {size}: {outcome}."
    rule = "fixed blocks of" if pools[0].fixed_size else "blocks that start small and grow to"
    used = f"{rule} {format_bytes(pools[0].block_size)}"
    if custom := sum(pool.custom for pool in pools):
        used += f", and {counted(custom, 'custom pool')}"
    return (
        f"{label}D3D12MA ({used}) peaks at {size} and "
        f"{counted(figures['peak_heap_count'], 'heap')}; it creates "
        f"{figures['heaps_created']:,} in all, and {outcome}."
    )
