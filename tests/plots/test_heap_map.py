import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import dx12lab
from dx12lab.model.capture_schema import build_capture
from dx12lab.plots.map_columns import Raster, Window, row_columns
from dx12lab.plots.map_layout import SORTS, MapLayout
from tests.captures import crowded, loaded
from tests.support import KIB, MIB

RANGES = st.lists(
    st.tuples(st.integers(0, 2), st.integers(0, 47), st.integers(1, 16)), min_size=1, max_size=12
)


def layout_of(ranges):
    rows = [f"{heap},,,64" for heap in range(3)] + [f"{h},{at},{n},64" for h, at, n in ranges]
    return MapLayout(loaded("\n".join(["heap,offset,size,heap_size", *rows])))


def source(view, part):
    return view.figure.select_one({"name": f"heap_map_{part}"}).data


@given(RANGES)
def test_blocks_never_cover_each_other_and_each_can_be_hit(ranges):
    layout = layout_of(ranges)
    box = layout.boxes(np.arange(len(ranges)))
    across = (box["left"][:, None] < box["right"]) & (box["left"] < box["right"][:, None])
    above = box["bottom"][:, None] <= box["top"] + 1e-9
    assert (across & ~above & ~above.T).sum() == len(ranges)
    middles = zip((box["left"] + box["right"]) / 2, (box["top"] + box["bottom"]) / 2, strict=True)
    assert [layout.block_at(x, y) for x, y in middles] == list(range(len(ranges)))


@given(RANGES)
def test_a_pixel_is_coloured_exactly_where_a_block_touches_it(ranges):
    used = np.zeros((3, 64), bool)
    for heap, offset, size in ranges:
        used[heap, offset : offset + size] = True
    none = np.zeros(0, np.int64)
    columns = Raster(layout_of(ranges)).columns(
        np.zeros(len(ranges), int), none, Window(0, 64, -0.5, 2.5, 8, 3)
    )
    filled = used.reshape(3, 8, 8).sum(2)
    assert (
        columns["image"][0] == np.select([filled == 0, filled <= 4, filled < 8], [1, 2, 3], 4)
    ).all()


def test_thousands_of_committed_resources_share_a_few_rows():
    size = np.random.default_rng(0).integers(1, 64, 5000) * 64 * KIB
    ids = np.arange(5000)
    capture = build_capture(
        {
            "heap": {"size": size, "kind": "committed"},
            "resource": {"size": size},
            "placement": {"resource": ids, "heap": ids, "offset": 0, "size": size},
        }
    )
    layout = MapLayout(capture)
    assert layout.rows <= 14
    assert (layout.row_size.sum(), layout.row_free.sum(), layout.lanes.max()) == (size.sum(), 0, 1)


@given(st.lists(st.integers(1, 400), min_size=1, max_size=6), st.sampled_from(SORTS))
def test_a_huge_committed_resource_wraps_at_the_scale_of_the_heaps(sizes, order):
    rows = [f"c{at},0,{size},{size},committed" for at, size in enumerate(sizes)]
    capture = loaded(
        "\n".join(["heap,offset,size,heap_size,heap_kind", "a,0,8,32,explicit", *rows])
    )
    layout = MapLayout(capture, sort_by=order)
    box = layout.boxes(np.arange(len(layout.placement)))
    drawn = np.bincount(layout.placement, box["right"] - box["left"])
    assert drawn.tolist() == [8, *sizes]
    assert sorted(layout.placement[layout.leads]) == list(range(len(sizes) + 1))
    assert layout.width <= 1.5 * max(32, -(-sum(sizes) // 12))
    assert (layout.row_size.sum(), layout.row_free.sum()) == (32 + sum(sizes), 24)


def test_a_heap_known_by_its_pointer_gets_a_readable_label():
    view = dx12lab.HeapMap(
        loaded("heap,offset,size\n0x7ff6a0001000,0,8\n000001F4A2B3C4D0,0,8\nUI,0,8")
    )
    assert source(view, "rows")["label"] == ["heap 0", "heap 1", "UI"]


def test_a_row_shows_its_addresses_where_they_are_known():
    capture = build_capture({"heap": {"size": [MIB], "address": [2**63]}})
    assert row_columns(MapLayout(capture), np.arange(1))["note"] == [
        "0% of 1 MiB  0x8000000000000000–0x8000000000100000"
    ]


@pytest.mark.parametrize(
    ("trait", "value", "labels"),
    [
        ("sort_by", "size", "b a c"),
        ("sort_by", "fill", "c a b"),
        ("pool", "y", "c"),
        ("method", "committed", ""),
    ],
)
def test_sorting_and_filters(trait, value, labels):
    view = dx12lab.HeapMap(
        loaded("pool,heap,offset,size,heap_size\nx,a,0,10,20\nx,b,0,30,30\ny,c,0,1,10\n")
    )
    setattr(view, trait, value)
    assert [label[-1] for label in source(view, "rows")["label"]] == labels.split()


def test_what_is_sent_does_not_grow_with_the_capture():
    view = dx12lab.HeapMap(crowded(1500, 60_000), search="asset_59999")
    assert source(view, "raster")["image"][0].nbytes < 500_000
    assert "1 allocation" in view.note
    assert [name[-11:] for name in source(view, "blocks")["name"]] == ["asset_59999"]  # to ring
    view._zoom()
    sent = source(view, "blocks")
    assert np.array(sent["name"])[sent["faded"] == 0].item().endswith("asset_59999")


def test_the_capture_can_be_replaced():
    view = dx12lab.HeapMap(dx12lab.example("dump"))
    view.pool, view.selection = "UPLOAD", [900]
    view.capture = crowded(3, 9)
    assert (view.pool, len(source(view, "blocks")["left"]), view.error) == ("", 9, "")


def test_of_very_many_rows_those_that_can_get_a_tick_are_sent():
    view = dx12lab.HeapMap(crowded(4000, 8000))
    assert source(view, "rows")["row"].tolist() == list(range(0, 4000, 10))
