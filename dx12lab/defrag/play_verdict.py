"""Whether defragmentation during play is worth it, in words."""

from dataclasses import replace
from typing import NamedTuple

import xarray as xr

from dx12lab._units import counted, format_bytes, listed
from dx12lab.allocators.settings import Pool
from dx12lab.defrag.play_clock import Policy
from dx12lab.defrag.verdict import TITLES
from dx12lab.model.rows import is_recorded


class Limits(NamedTuple):
    """What bounds the answer, in video memory."""

    pooled: int  # resources in the pools that are defragmented
    fixed: int  # of those, how many must stay
    too_large: int  # and how many others are larger than a pass
    other_pools: list[Pool]
    recorded_peak: int  # 0 if the source has no heaps
    has_aliasing: bool
    fails_alike: bool  # the same requests fail with and without


def play_note(policy: Policy) -> str:
    """For the attribute `simulated`."""
    if policy.strategy == "compact":
        return (
            'Defragmented between frames by "compact", which needs an allocator of your own: '
            "D3D12MA cannot be given its heap sizes or destinations."
        )
    return (
        f"Defragmented between frames by a model of its {policy.strategy.upper()} algorithm, in "
        "which blocks with equal free bytes keep their order."
    )


def play_verdict(result: xr.Dataset, policy: Policy, limits: Limits) -> str:
    figures = result.attrs
    if not figures["baseline_peak_video_bytes"] and not figures["peak_video_bytes"]:
        nothing = "The replay puts nothing in video memory, so it has no peak to lower."
        return f"{nothing} {_cost(result, policy)}"
    sentences = [
        *_peak(result, policy, limits),
        f"The mean {_change(figures['baseline_mean_video_bytes'], figures['mean_video_bytes'])}.",
        _budget(result),
        _cost(result, policy),
        *_limits(limits, policy),
    ]
    if not is_recorded(result, "before"):
        sentences.append(
            "What was live before the first frame is packed afresh, so earlier fragmentation is "
            "not in these figures."
        )
    return " ".join(sentences)


def pace(policy: Policy) -> str:
    """Such as "up to 16 MiB a pass and 2 frames in flight"."""
    limit = policy.max_bytes_per_pass
    each = "no limit on a pass" if limit is None else f"up to {format_bytes(limit)} a pass"
    return f"{each} and {counted(policy.frames_in_flight, 'frame')} in flight"


def _peak(result: xr.Dataset, policy: Policy, limits: Limits) -> list[str]:
    figures = result.attrs
    before, after = figures["baseline_peak_video_bytes"], figures["peak_video_bytes"]
    title = '"compact"' if policy.strategy == "compact" else TITLES[policy.strategy]
    sentences = [
        f"With {title} during play ({pace(policy)}), "
        f"the peak of video memory {_change(before, after)}; the lower bound is "
        f"{format_bytes(figures['lower_bound_video_bytes'])}."
    ]
    if (own := limits.recorded_peak) not in (0, before):
        sentences.append(
            "Both peaks are of a model of D3D12MA's pools; the source's own heaps peak at "
            f"{format_bytes(own)}{', so this is no gain over them' * (own <= after < before)}."
        )
    failures, were = figures["failures"], figures["baseline_failures"]
    if failures or were:
        unlike = "" if limits.fails_alike else ", so the peaks do not hold the same resources"
        fail = counted(failures, "request fails", "requests fail")
        sentences.append(f"{fail}, against {were:,} without{unlike}.")
    heap = f"one heap ({format_bytes(figures['largest_heap_bytes'])})"
    if after > before:
        sentences.append("Defragmenting makes the peak worse here.")
    if 0 < abs(before - after) <= figures["largest_heap_bytes"]:
        what = "gain" if after < before else "loss"
        sentences.append(f"The {what} is within {heap}, and a peak moves that much by chance.")
    uncopied = figures["uncopied_peak_video_bytes"]
    if 0 <= uncopied < min(before, after):
        sentences.append(
            "With no copy at all, its way of making and filling heaps peaks lower, at "
            f"{format_bytes(uncopied)}."
        )
    elif 0 <= uncopied < before:
        share = "all of that" if uncopied == after else f"{format_bytes(before - uncopied)} of that"
        sentences.append(f"Its way of making and filling heaps gives {share} with no copy at all.")
    return sentences


def _change(before: int, after: int) -> str:
    if before == after:
        return f"stays at {format_bytes(before)}"
    verb, by = "falls" if after < before else "rises", format_bytes(abs(after - before))
    return f"{verb} by {by}, from {format_bytes(before)} to {format_bytes(after)}"


def _budget(result: xr.Dataset) -> str:
    over, were = result.attrs["frames_over_budget"], result.attrs["baseline_frames_over_budget"]
    if over < 0:
        return "No budget is given or recorded."
    known = int((result["frame_budget"].values >= 0).sum())
    frames = counted(known, "frame") + " with a budget" * (known < result.sizes["frame"])
    return f"Heaps alone are over budget in {over:,} of {frames}, against {were:,} without."


def _cost(result: xr.Dataset, policy: Policy) -> str:
    figures = result.attrs
    heaps = (
        f"creates {counted(figures['heaps_created'], 'heap')}, against "
        f"{figures['baseline_heaps_created']:,} without"
    )
    if not figures["copied_bytes"]:
        return f"It copies nothing, and {heaps}."
    mean, most = figures["copied_bytes_per_frame"], int(result["frame_copied_bytes"].values.max())
    usual, longest = (_milliseconds(size / policy.copy_bandwidth) for size in (mean, most))
    return (
        f"It copies {format_bytes(mean)} a frame, and {format_bytes(most)} at most; at an assumed "
        f"{format_bytes(policy.copy_bandwidth)}/s, the estimates are {usual} and {longest}. "
        f"It {heaps}."
    )


def _milliseconds(seconds: float) -> str:
    return "under 0.01 ms" if seconds < 1e-5 else f"{seconds * 1e3:,.2f} ms"


def _limits(limits: Limits, policy: Policy) -> list[str]:
    sentences = []
    if others := limits.other_pools:
        names = listed([repr(pool.name) for pool in others])
        wider = replace(policy, defragment_custom_pools=True)
        remedy = "; defragment_custom_pools=True adds custom ones" * any(map(wider.takes, others))
        sentences.append(f"It leaves {counted(len(others), 'pool')} alone ({names}){remedy}.")
    elif not limits.pooled:
        sentences.append("Everything in video memory is committed, so nothing there can move.")
    reasons = {
        "pinned, in a heap with aliasing, or for ray tracing": limits.fixed,
        "larger than a pass": limits.too_large,
    }
    if told := [f"{count:,} ({reason})" for reason, count in reasons.items() if count]:
        placed = counted(limits.pooled, "placed resource")
        sentences.append(f"Of {placed}, {' and '.join(told)} cannot move.")
    if limits.has_aliasing:
        sentences.append("Resources that overlapped in the source each get memory of their own.")
    return sentences
