"""`stream` against the slow model, and the rules that any streamer must keep."""

import contextlib
from collections import Counter
from dataclasses import dataclass
from unittest import mock

import numpy as np
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st

import dx12lab
from dx12lab.model import frames as frames_module
from dx12lab.model.feedback_schema import build_feedback
from dx12lab.plots.stream_frames import STATES, FrameState
from dx12lab.streaming.layout import resident_tiles, run_layout
from tests.streaming.builders import TILE, assert_same_past, wandering
from tests.streaming.slow_model import TILE_SHAPES, SlowStreamer, Tiles


@dataclass
class Case:
    textures: list
    frames: list  # for each frame, a map or None for each texture
    options: dict

    def feedback(self):
        """Maps that were not reported hold mip 0, which must be ignored."""
        shapes = [tiles.texture.map_shape(tiles.region) for tiles in self.textures]
        rows = [
            np.concatenate(
                [np.zeros(s) if m is None else m for m, s in zip(maps, shapes, strict=True)], None
            )
            for maps in self.frames
        ]
        return build_feedback(
            [tiles.texture for tiles in self.textures],
            [tiles.region for tiles in self.textures],
            np.array(rows, np.uint8),
            reported=np.array([[cells is not None for cells in maps] for maps in self.frames]),
        )

    def run(self, **changed):
        return dx12lab.stream(self.feedback(), **self.options | changed)

    def model(self, oracle=None):
        model = SlowStreamer(self.textures, self.options, oracle)
        for maps in self.frames:
            model.step(maps)
        return model


def random_case(seed):
    """Odd sizes, regions unlike tiles, short chains, and views that hold, flicker and cut."""
    rng = np.random.default_rng(seed)

    def pick(*choices):
        return choices[rng.integers(len(choices))]

    textures = []
    for number in range(pick(1, 2, 3)):
        dxgi = pick(*TILE_SHAPES)
        tile = TILE_SHAPES[dxgi]
        size = [int(side * pick(0.5, 2.01, 3, 4, 4, 4.004, 5.3, 6.5, 8, 8)) for side in tile]
        texture = dx12lab.Texture(*size, dxgi, mips=pick(0, 0, 0, 0, 0, 0, 1, 3))
        region = tuple(int(side * pick(0.5, 1, 1, 2)) for side in tile)
        textures.append(Tiles(number, texture, region, tail=pick(1, 2)))
    maps = [np.full(tiles.texture.map_shape(tiles.region), 255) for tiles in textures]
    frames = []
    for _ in range(pick(1, 12, 30, 30, 30, 40)):
        for cells in maps:
            change = rng.random(cells.shape) < pick(0, 0, 0, 0.05, 0.3, 1)
            cells[change] = rng.choice(pick([255], [0, 1, 2, 3, 200, 255], [0], [1]), change.sum())
        frames.append([cells.copy() if rng.random() < 0.85 else None for cells in maps])
    tails = sum(tiles.tail for tiles in textures)
    options = {
        "pool_bytes": pick(None, *((tails + n) * TILE + 5 for n in (0, 2, 3, 6, 9, 12, 20, 35))),
        "latency": pick(0, 1, 2, 5),
        "max_loads_per_frame": pick(None, None, 1, 4, 15),
        "evict_after": pick(None, None, 0, 1, 4, 12),
        "bias": pick(0, 0, 0, 1, -1),
        "bandwidth": pick(None, None, 20 * TILE, 150 * TILE),
        "staging_bytes": pick(None, None, 7 * TILE),
        "compression": pick(1, 2),
        "frames_in_flight": pick(0, 1, 3),
        "heap_size": pick(1, 4, 16) * TILE,
        "tail_tiles": [tiles.tail for tiles in textures],
    }
    return Case(textures, frames, options)


def prefetching_case(seed):
    """One region of each texture is seen, and wanders, which leaves tiles to guess and room."""
    case, rng = random_case(seed), np.random.default_rng(seed)
    for number, tiles in enumerate(case.textures):
        rows, columns = shape = tiles.texture.map_shape(tiles.region)
        steps = rng.choice([-1, 0, 0, 0, 0, 1], (len(case.frames), 3))
        for maps, (y, x, mip) in zip(case.frames, steps.cumsum(0), strict=True):
            if maps[number] is not None:
                maps[number] = np.full(shape, 255)
                maps[number][y % rows, x % columns] = abs(mip) % 3
    case.options["prefetch"] = ("neighbours", "finer", "neighbours+finer")[seed % 3]
    return case


prefetching = st.integers(0, 2**32).map(prefetching_case)
cases = st.integers(0, 2**32).map(random_case) | prefetching


def loads_of(run):
    """The loads as rows with a `key` like the slow model's tiles, in the order of `mapping`."""
    requests = dx12lab.table(dx12lab.tile_requests(run), "request")
    loads = requests[requests["kind"] == "load"]
    keys = list(zip(loads["mip"], loads["texture"], loads["y"], loads["x"], strict=True))
    return dx12lab.table(run, "mapping").assign(key=keys)


@settings(max_examples=150)
@given(cases)
def test_stream_equals_the_slow_model(case):
    run, model, end = case.run(), case.model(), len(case.frames)
    for stay in model.ahead.values():
        stay.wanted = stay.start = end
    for name in model.totals[0]:
        assert run[f"frame_{name}"].values.tolist() == [each[name] for each in model.totals], name
    waits = [model.time_to_sharp(frame) for frame in range(len(case.frames))]
    assert run["frame_time_to_sharp"].values.tolist() == waits
    columns = ["key", "slot", "wanted", "requested", "start", "ending", "prefetch"]
    loads = loads_of(run)
    assert list(loads[columns].itertuples(index=False, name=None)) == [
        (s.tile, s.slot, s.wanted, s.requested, s.start, s.ending, s.prefetch) for s in model.stays
    ]
    evicted = loads[loads["ending"] != "kept"]
    assert evicted["stop"].tolist() == [s.stop for s in model.stays if s.ending != "kept"]
    assert run["reloads"] == len(model.stays) - len({stay.tile for stay in model.stays})
    frame, tiles = len(case.frames) // 2, case.textures[-1]
    clamp = dx12lab.residency(run, frame=frame, texture=tiles.number).values
    for (y, x), mip in np.ndenumerate(clamp):
        assert mip == tiles.clamp(x, y, model.residents[frame])
    fates = Counter(stay.prefetch for stay in model.stays)
    assert run["prefetched"] == fates.total() - fates["no"] == run["frame_prefetched"].sum()
    assert (run["prefetches_used"], run["prefetches_wasted"]) == (fates["used"], fates["wasted"])


@settings(max_examples=20)
@given(prefetching)
def test_the_oracle_equals_the_slow_model(case):
    news, reach = case.model().news, case.options["latency"] + 30
    model = case.model(lambda frame: [t for each in news[frame + 1 :][:reach] for t in each])
    run = case.run()
    for name in ("pop_in", "pop_in_between_cuts"):
        foreseen = sum(each[name] for each in model.totals)
        assert run[f"oracle_{name}"] == min(foreseen, run[name], run[f"baseline_{name}"])


def resident_and_wanted(case, run):
    layout, feedback = run_layout(run), case.feedback()
    for frame in range(len(case.frames)):
        wanted = FrameState(run, layout, frame, feedback).wanted_tiles
        yield set(resident_tiles(run, frame)) & set(wanted)


@settings(max_examples=30)
@given(prefetching, st.sampled_from(["pool", "storage"]))
def test_prefetching_never_delays_or_evicts_a_wanted_tile(case, limited):
    """With both limited, tiles that came sooner can take slots, as they would on a faster drive."""
    if limited == "pool":
        case.options |= {"max_loads_per_frame": None, "bandwidth": None, "staging_bytes": None}
    else:  # a tile that came sooner must not time out while the later one is still on its way
        case.options |= {"pool_bytes": None, "evict_after": None}
    run, plain = case.run(), case.run(prefetch=False)
    assert (run["frame_baseline_missing"] == plain["frame_missing"]).all()
    assert run["baseline_peak_heap_bytes"] == plain["peak_heap_bytes"]
    shown = zip(resident_and_wanted(case, plain), resident_and_wanted(case, run), strict=True)
    assert all(without <= prefetched for without, prefetched in shown)


@settings(max_examples=25)
@given(prefetching, st.randoms())
def test_the_future_never_changes_the_past(case, random):
    now, run = len(case.frames) // 2, case.run()
    case.frames[now + 1 :] = random.choices(case.frames, k=random.randrange(20))
    assert_same_past(run, case.run(), now)


@given(cases)
def test_no_run_breaks_the_rules_of_a_pool(case):
    run, options = case.run(), case.options
    loads, tails = loads_of(run), sum(tiles.tail for tiles in case.textures)
    assert dx12lab.validate(run) == []
    balance = (run["frame_loaded"] - run["frame_evicted"]).cumsum()
    assert balance.values.tolist() == run["frame_resident"].values.tolist()
    late = run["frame_late_latency"] + run["frame_late_bandwidth"] + run["frame_late_pool"]
    assert (late == run["frame_missing"]).all()
    assert (run["frame_late_bandwidth"] >= 0).all()
    requested, start, stop, slot = (loads[n].values for n in ("requested", "start", "stop", "slot"))
    wait = np.where(loads["prefetch"] == "wasted", 0, options["frames_in_flight"])
    for frame in range(len(case.frames)):
        resident = loads["key"].values[(start <= frame) & (frame < stop)].tolist()
        assert len(set(resident)) == len(resident) == run["frame_resident"].values[frame]
        parents = {case.textures[tile[1]].parent(tile) for tile in resident}
        assert parents - {None} <= set(resident)
        slots = slot[(requested <= frame) & (frame < stop + wait)]
        assert len(set(slots)) == len(slots)
        assert (slots >= tails).all()
        heap_bytes = run["frame_heap_bytes"].values[frame]
        assert (tails + len(slots)) * TILE <= heap_bytes <= (options["pool_bytes"] or np.inf)


@settings(max_examples=25)
@given(cases, st.integers(1, 7))
def test_the_size_of_a_block_of_frames_changes_nothing(case, block_frames):
    block_bytes = block_frames * case.feedback().sizes["region"]
    with mock.patch.object(frames_module, "BLOCK_BYTES", block_bytes):
        in_blocks = case.run()
    xr.testing.assert_identical(in_blocks, case.run())


@settings(max_examples=30)
@given(cases)
def test_a_still_view_settles_on_the_coarsest_tiles_that_fit(case):
    case.options |= {"max_loads_per_frame": None, "bandwidth": None, "staging_bytes": None}
    case.frames += [[None] * len(case.textures)] * 80
    run, model = case.run(), SlowStreamer(case.textures, case.options)
    for maps in case.frames:
        model.read(maps)

    end = run.isel(frame=slice(-20, None))
    assert not end["frame_requested"].any()
    assert not end["frame_evicted"].any()
    loads = loads_of(run)
    shown = (
        set(loads["key"][(loads["ending"] == "kept") & (loads["prefetch"] != "pending")])
        & model.wanted
    )
    room = min(len(model.wanted), model.slots - model.tails)
    coarsest = sorted((tile[0] for tile in model.wanted), reverse=True)[:room]
    assert sorted((tile[0] for tile in shown), reverse=True) == coarsest


@settings(max_examples=30)
@given(cases)
def test_the_capture_holds_the_same_heaps_and_tiles(case):
    run = case.run()
    capture = dx12lab.tile_heaps(run)
    assert dx12lab.validate(capture) == []
    heaps, placements = (dx12lab.table(capture, name) for name in ("heap", "placement"))
    for frame in range(len(case.frames)):
        for rows, total in ((heaps, "frame_heap_bytes"), (placements, "frame_used_bytes")):
            live = (rows["start"].values <= frame) & (frame < rows["stop"].values)
            assert rows["size"].values[live].sum() == run[total].values[frame]
        cells = [
            (heap, offset)
            for heap, first, size in placements[["heap", "offset", "size"]].values[live]
            for offset in range(first, first + size, TILE)
        ]
        assert len(set(cells)) == len(cells)


@pytest.mark.parametrize("value", [-(2**63), 0, 300, 2**31 - 9, 2**63 - 1])
def test_only_the_documented_error_escapes_from_a_damaged_run(value):
    sound = dx12lab.stream(wandering(frames=8), evict_after=0)
    for name, variable in sound.data_vars.items():
        if variable.dtype == np.int64 and not name.startswith("frame_"):
            run = sound.assign({name: variable.copy(deep=True)})
            run[name].values.flat[0] = value
            with contextlib.suppress(dx12lab.InputError):
                assert dx12lab.residency(run, texture=0).ndim == 2
                assert dx12lab.tile_requests(run).sizes["request"] >= run.sizes["mapping"]
                assert dx12lab.validate(dx12lab.tile_heaps(run)) == [], name


@settings(max_examples=30)
@given(cases)
def test_a_moment_agrees_with_the_totals(case):
    run = case.run()
    layout = run_layout(run)
    for frame in range(0, len(case.frames), 7):
        moment, totals = FrameState(run, layout, frame, case.feedback()), run.isel(frame=frame)
        grids = [each for t in range(len(case.textures)) for each in moment.tile_states(t)]
        tiles = Counter(STATES[code] for grid in grids for code in grid.ravel())
        slots = Counter(STATES[code] for code in moment.slot_states().ravel())
        assert len(moment.wanted_tiles) == totals["frame_wanted"]
        sharp = tiles["resident"] + tiles["early"]
        assert sharp == totals["frame_wanted"] - totals["frame_missing"]
        assert sharp + tiles["idle"] == totals["frame_resident"]
        # A Run does not say when a prefetched tile that is wanted stopped waiting for its turn.
        due = (run["mapping_wanted"] <= frame) & (frame < run["mapping_start"])
        unsure = int((due & (run["mapping_prefetch"] == "used")).sum())
        queued = totals["frame_missing"] - totals["frame_late_latency"]
        assert 0 <= queued - tiles["waiting"] == totals["frame_ahead"] - slots["ahead"] <= unsure
        assert all(slots[each] == tiles[each] for each in ("resident", "early", "idle", "loading"))
        assert tiles["ahead"] <= slots["ahead"]
        existing = slots.total() - slots["absent"]
        assert existing * TILE == totals["frame_heap_bytes"]
        assert (existing - slots["free"]) * TILE == totals["frame_used_bytes"]
