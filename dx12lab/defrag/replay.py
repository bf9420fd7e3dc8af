"""`replay`: the same requests, with another allocator, other settings, or defragmentation."""

from collections.abc import Mapping
from typing import Any

import xarray as xr

from dx12lab._errors import InputError, check_choice
from dx12lab._units import Size
from dx12lab.allocators.replaying import ALLOCATORS, Replay
from dx12lab.allocators.settings import Settings
from dx12lab.defrag import play_clock
from dx12lab.model.allocator_schema import STRATEGIES
from dx12lab.model.arguments import check_flag, check_rate, check_size, check_whole, optional
from dx12lab.model.checking import checked_capture
from dx12lab.model.deriving import require_map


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
    defragment: str | None = None,
    max_bytes_per_pass: Size | None = None,
    frames_in_flight: int = 2,
    copy_bandwidth: Size = "100 GiB/s",
    defragment_custom_pools: bool = False,
) -> xr.Dataset:
    """The same resources and events, placed by a model of D3D12MA 3.2.

    The variable `peak_video_bytes` is the headline, `mean_video_bytes` the mean over the ends of
    frames, and `segment_peak_bytes` has each segment's peak. `peak_heap_bytes`, `peak_heap_count`,
    `heaps_created`, `committed_count` and `failures` cover all segments. `exact` is true if
    nothing was estimated, inferred or left out. A request that fails stays as a resource without
    a placement. A single dump has no history, so its replay is only a packing estimate.

    A dump supplies its heap tier, block size and custom pools, and what it shows as committed stays
    so unless the library's rules explain it. In a log the allocator chooses between committed and
    placed, and described textures get the small alignment, with an estimated size. Unlike heaps are
    never shared: CUSTOM heaps get a pool for each set of properties, and with neither those nor a
    pool, each resource is committed. Within one event, frees come before allocations.

    With `defragment`, passes run between the frames, as events of their own. The variables that
    begin with `baseline_` are those of the same replay without it, `lower_bound_video_bytes` is the
    highest sum of live sizes, and the table `frame` has both footprints and the bytes copied. A
    resource that is freed while it is being moved lives until that pass ends.

    >>> result = dx12lab.replay(dx12lab.example("fragmented"), block_size="32 MiB")
    >>> int(result["peak_video_bytes"]) >> 20, int(result["failures"])
    (272, 0)
    >>> game = dx12lab.example("open_world")
    >>> played = dx12lab.replay(game, defragment="balanced", max_bytes_per_pass="16 MiB")
    >>> [round(int(played[f"{which}peak_video_bytes"]) / 2**20) for which in ("baseline_", "")]
    [2027, 1899]

    Args:
        capture: A requests CSV, an event log, or dumps.
        allocator: "d3d12ma" for its pools, or "tlsf" or "linear" for a virtual block for
            each heap type. The keywords after `block_size` are for "d3d12ma" alone.
        strategy: "default", "min_memory", "min_time" or "min_offset", for each request that does
            not name its own. It has no effect on "linear".
        block_size: Of the default pools (as recorded, else 64 MiB), and of custom pools that
            nothing else describes. For a virtual block, its size; by default, just enough.
        heap_tier: 1 keeps buffers, textures and targets apart. As recorded, else 2.
        fixed_blocks: Every default block has the full size. D3D12MA starts at an eighth.
        committed_threshold: Larger requests get a heap of their own. D3D12MA's is half a block.
        commit_small_buffers: False is DONT_PREFER_SMALL_BUFFERS_COMMITTED. The rule covers
            buffers up to 32 KiB wide.
        commit_msaa: True is MSAA_TEXTURES_ALWAYS_COMMITTED.
        tight_alignment: True packs buffers of known width at 256 bytes, and False at 64 KiB.
            By default it is True for a log in which any resource has that flag.
        budget: Of video memory; by default there is no limit. Near it the library makes smaller
            blocks, keeps no spare and fails WITHIN_BUDGET requests. Where an adapter reports none,
            the library assumes 80% of the memory.
        system_budget: Of system memory, where upload and readback heaps lie.
        pools: Custom pools by name, each a dict of `block_size`, `min_blocks`, `max_blocks`,
            `min_alignment`, `algorithm` ("tlsf" or "linear") and `heap_type`. With `match` (a
            pattern for names), `kind` ("buffer" or "texture") or `max_size`, a pool takes those
            requests from the default pools. A pool with a `block_size` never commits, so a larger
            request fails; None makes a pool that grows.
        defragment: "fast", "balanced" or "full" for D3D12MA's algorithms, over its default pools.
            "compact" is a policy for an allocator of your own: it takes every pool but linear,
            upload and readback ones, makes smaller heaps and keeps no spare. Each needs frames
            and lifetimes. Without it, the keywords below have no effect.
        max_bytes_per_pass: By default there is no limit. A larger resource never moves.
        frames_in_flight: A pass ends this many frames after it is planned. Until then its sources
            and destinations are both taken, and no other pass begins.
        copy_bandwidth: Bytes copied in a second, for the estimate `copy_seconds_per_frame`. The
            default is a round figure, and no measurement.
        defragment_custom_pools: D3D12MA's algorithms also take custom pools that are not linear,
            after the default ones and in the same passes. The library needs a run for each.
    """
    check_choice("allocator", allocator, ALLOCATORS)
    check_choice("strategy", strategy, STRATEGIES)
    pools = {} if pools is None else pools
    if not isinstance(pools, Mapping) or not all(isinstance(k, str) for k in pools):
        raise InputError(
            "pools must map names to settings", remedy='{"small": {"max_size": 65536}}'
        )
    settings = Settings(
        optional(check_size, "block_size", block_size, 1),
        optional(check_whole, "The heap tier", heap_tier, 1, 2),
        check_flag("fixed_blocks", fixed_blocks),
        optional(check_size, "committed_threshold", committed_threshold),
        check_flag("commit_small_buffers", commit_small_buffers),
        check_flag("commit_msaa", commit_msaa),
        optional(check_flag, "tight_alignment", tight_alignment),
        optional(check_size, "budget", budget),
        optional(check_size, "system_budget", system_budget),
        dict(pools),
    )
    if defragment is not None:
        check_choice("strategy to defragment with", defragment, play_clock.STRATEGIES)
    policy = play_clock.Policy(
        defragment or "",
        optional(check_size, "max_bytes_per_pass", max_bytes_per_pass, 1),
        check_whole("frames_in_flight", frames_in_flight, 0, play_clock.MOST_FRAMES_IN_FLIGHT),
        check_rate("copy_bandwidth", copy_bandwidth, 1),
        check_flag("defragment_custom_pools", defragment_custom_pools),
    )
    if allocator != "d3d12ma" and (defragment or settings != Settings(settings.block_size)):
        raise InputError(
            "A virtual block has only a strategy and a block_size",
            remedy='Leave out the other keywords, or use allocator="d3d12ma".',
        )
    capture = checked_capture(capture, thorough=True)
    if defragment is None:
        require_map(capture)
        return Replay(capture, allocator, strategy, settings).plain()
    play_clock.require_play(capture)

    from dx12lab.defrag.play import played

    return played(Replay(capture, allocator, strategy, settings), policy)
