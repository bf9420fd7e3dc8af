"""Each kind of action, against arithmetic."""

import pytest

import dx12lab
from dx12lab.model.rows import records
from tests.advice.logs import buffer, heap, log, op, saved, target, texture, touched, unpriced
from tests.captures import crowded
from tests.support import KIB, MIB


def levels(count, **place):
    """Each level takes 64 MiB, and leaves 4 MiB behind."""
    for level in range(count):
        yield op("marker", name="menu")
        yield buffer(f"Level/{level}", 64 * MIB)
        at = place and place | {"offset": level * 4 * MIB}
        yield buffer(f"Decals/{level}", 4 * MIB, **at)
        yield op("release", f"Level/{level}")
    yield op("marker", name="menu")


def test_a_leak_goes_at_the_end_of_the_level_that_made_it():
    result = dx12lab.advise(log(*levels(5)), kinds="release")
    assert result["action_saved_bytes"].values.tolist() == [4 * 4 * MIB]
    assert touched(result, "release") == {f"Decals/{level}" for level in range(5)}
    assert saved(log(heap("h", 20 * MIB), *levels(5, heap="h")), "release") == {"release": 16 * MIB}
    assert saved(log(*levels(5)), "release", keep="Decals/*") == {}
    assert "marker" in unpriced(log(*levels(1)), "release")


def test_a_heap_goes_if_it_is_empty_or_holds_only_the_source_of_a_move():
    capture = log(
        *(heap(name, 64 * MIB) for name in ("old", "new", "unused")),
        heap("upload", 64 * MIB, type="UPLOAD"),
        buffer("a", MIB, heap="old", offset=0),
        op("move", "a", to="b", heap="new", offset=0),
        op("copy", src="a", dst="b"),
        op("descriptors", "b"),
        op("frame"),
        buffer("later", 100 * MIB),
    )
    result = dx12lab.advise(capture, kinds="release")
    assert int(result["saved_bytes"]) == 128 * MIB
    assert result["action_advice"].item() == "Release 1 source left after a move and 1 empty heap."


def test_only_read_only_twins_that_are_live_together_are_duplicates():
    capture = log(
        *(texture(f"rock{copy}", 1024, name="rock", size=4 * MIB) for copy in range(3)),
        texture("smaller", 512, name="rock"),
        *(target(f"scratch{copy}", 1024, name="scratch") for copy in range(2)),
        *(texture(f"nameless{copy}", 1024, name="") for copy in range(2)),
        *(buffer(f"ring{copy}", MIB, name="ring", type="GPU_UPLOAD") for copy in range(2)),
        texture("early", 2048, name="sky"),
        op("release", "early"),
        texture("late", 2048, name="sky"),
    )
    result = dx12lab.advise(capture, kinds="duplicate")
    assert (int(result["saved_bytes"]), result["action_accuracy"].item()) == (8 * MIB, "exact")
    assert result["change_name"].values.tolist() == ["rock", "rock"]


@pytest.mark.parametrize("placed", [False, True])
def test_small_buffers_share_pages(placed):
    def place(number):
        return {"heap": "h", "offset": number * 64 * KIB} if placed else {}

    buffers = [buffer(number, 1000, **place(number)) for number in range(256)]
    capture = log(*[heap("h", 16 * MIB)] * placed, *buffers)
    assert saved(capture, "pool_small") == {"pool_small": 256 * (64 - 1) * KIB}
    assert saved(capture, "pool_small", "alignment") == saved(capture, "pool_small")
    tight = KIB if placed else 4 * KIB
    assert saved(capture, "alignment") == {"alignment": 256 * (64 * KIB - tight)}


def test_upload_heaps_are_video_memory_only_if_memory_is_unified():
    events = [buffer("mesh", MIB), *(buffer(n, 1024, type="UPLOAD") for n in range(64))]
    assert saved(log(*events)) == {}
    assert saved(log(*events, uma=True)) == {"pool_small": 63 * 64 * KIB}


def test_small_alignment_is_advised_only_where_direct3d_grants_it():
    capture = log(
        *(texture(f"icon{number}", 32) for number in range(32)),
        texture("thin", 513, height=1),  # 17 tiles, though it holds 2 KiB
        target("target", 32),
        texture("more than described", 32, size=128 * KIB),
        texture("swizzled", 32, layout="64kb_undefined_swizzle"),
        target("small msaa", 256, samples=4),
        target("large msaa", 1100, samples=4),
    )
    result = dx12lab.advise(capture, kinds="alignment")
    assert touched(result, "alignment") == {"small msaa", *(f"icon{n}" for n in range(32))}
    assert int(result["saved_bytes"]) == 32 * 60 * KIB + 3 * MIB


def passes(*names):
    return [each for name in names for each in (op("clear", name), op("read", name))]


def test_targets_share_memory_if_no_frame_needs_them_together():
    targets = [target("a", 2048), target("b", 1024), target("c", 1024), target("unused", 1024)]
    frame = [*passes("a"), op("clear", "b"), *passes("c"), op("read", "b"), op("frame")]
    result = dx12lab.advise(log(*targets, *frame * 3), kinds="alias")
    assert (int(result["saved_bytes"]), touched(result, "alias")) == (8 * MIB, {"a", "b", "c"})
    once_together = [op("clear", "a"), *passes("b"), op("read", "a")]
    assert saved(log(*targets, *frame * 3, *once_together), "alias") == {"alias": 4 * MIB}


def test_a_target_that_is_read_in_the_next_frame_shares_with_nothing():
    frame = [op("read", "history"), op("write", "history"), *passes("bloom"), op("frame")]
    targets = [target("history", 1024), target("bloom", 1024)]
    assert saved(log(*targets, *frame), "alias") == {}
    assert saved(log(*targets, op("clear", "history"), *frame * 2), "alias") == {}


@pytest.mark.filterwarnings("ignore::dx12lab.InputWarning")
def test_aliasing_needs_every_use():
    targets = [target("a", 1024), target("b", 1024)]
    for capture in (
        log(*targets),
        log(*targets, *passes("a", "b"), uses="partial"),
        log(*targets, *passes("a", "b"), op("notice", text="Some were lost.", hides="uses")),
    ):
        assert "every read" in unpriced(capture, "alias")


def test_heap_tier_1_keeps_targets_and_other_textures_apart():
    events = [target("a", 1024), texture("b", 1024, flags="unordered_access"), *passes("a", "b")]
    assert saved(log(*events, heap_tier=2), "alias") == {"alias": 4 * MIB}
    assert saved(log(*events, heap_tier=1), "alias") == {}


@pytest.mark.parametrize(
    ("format_", "before", "after", "name"),
    [
        ("B8G8R8A8_UNORM_SRGB", 32, 8, "BC7"),
        ("R8_UNORM", 8, 4, "BC4"),
        ("R8G8_SNORM", 16, 8, "BC5"),
        ("R16G16B16A16_FLOAT", 64, 8, "BC6H"),
    ],
)
def test_each_format_has_its_compression(format_, before, after, name):
    (row,) = records(dx12lab.advise(log(texture("a", 1024, format_)), kinds="compress"), "action")
    assert row["saved_bytes"] == (before - after) * MIB // 8
    assert (name in row["advice"], row["accuracy"], row["lossless"]) == (True, "estimate", False)


def test_nothing_is_compressed_that_direct3d_or_the_program_would_refuse():
    capture = log(
        target("target", 1024),
        target("msaa", 1024, samples=4),
        texture("depth", 1024, "D32_FLOAT", flags="depth_stencil"),
        texture("uav", 1024, flags="unordered_access"),
        texture("odd", 1022),
        texture("line", 16384, "R32G32B32A32_FLOAT", kind="texture1d", height=1),
        texture("ids", 1024, "R8G8B8A8_UINT"),
        texture("done", 1024, "BC3_UNORM"),
        texture("shared", 1024, heap_flags="shared"),
        texture("last frame", 1024),
        op("copy", src="target", dst="last frame"),
        op("reserved", "tiled", kind="texture2d", width=4096, height=4096, format=28, flags=0),
        heap("tiles", 64 * MIB),
        op("map", "tiled", heap="tiles", tiles=1024),
        buffer("staging", 4 * MIB, type="UPLOAD"),
        texture("rock", 1024),
        op("copy", src="staging", dst="rock"),
    )
    result = dx12lab.advise(capture, kinds="compress")
    assert (touched(result, "compress"), int(result["saved_bytes"])) == ({"rock"}, 3 * MIB)
    assert "flags" in unpriced(log(texture("may be a target", 1024, flags=None)), "compress")


def test_a_texture_that_would_take_as_much_is_left_alone():
    result = dx12lab.advise(log(texture("icon", 32), texture("rock", 1024)), kinds="compress")
    assert touched(result, "compress") == {"rock"}


def test_a_driver_s_overhead_is_not_credited_whole():
    capture = log(target("colour", 1024, samples=4, size=24 * MIB))
    assert saved(capture, "msaa") == {"msaa": 12 * MIB}


def test_a_kept_target_keeps_the_samples_of_its_depth_buffer():
    capture = log(
        target("colour", 1024, samples=4),
        texture("depth", 1024, "D32_FLOAT", samples=4, flags="depth_stencil"),
        target("mirror", 2048, samples=2),
    )
    assert saved(capture, "msaa") == {"msaa": (8 + 8 + 16) * MIB}
    assert saved(capture, "msaa", keep="colour") == {"msaa": 16 * MIB}


def test_the_largest_textures_are_halved_with_or_without_mips():
    capture = log(
        texture("flat", 4096),
        texture("mips", 2048, mip_levels=12),
        texture("small", 1024),
        texture("half is no multiple of 4", 2052, "BC7_UNORM"),
        target("target", 4096),
    )
    result = dx12lab.advise(capture, kinds="drop_mip")
    assert touched(result, "drop_mip") == {"flat", "mips"}
    assert int(result["saved_bytes"]) == (48 + 16) * MIB


@pytest.mark.parametrize("name", ["fragmented", "long_play"])
def test_defragment_has_the_figure_of_that_function(name):
    capture = dx12lab.example(name)
    released = int(dx12lab.defragment(capture)["released_video_bytes"])
    assert saved(capture, "defragment") == {"defragment": released}
    both = saved(capture, "release", "defragment")
    assert sum(both.values()) == released


def test_pinned_and_kept_resources_hold_their_heaps():
    def spread(**keys):
        heaps = [heap(number, 64 * MIB) for number in range(3)]
        return log(*heaps, *(buffer(f"b{n}", MIB, heap=n, offset=0, **keys) for n in range(3)))

    assert saved(spread(), "defragment") == {"defragment": 128 * MIB}
    assert saved(spread(), "defragment", keep=["b0", "b1"]) == {"defragment": 64 * MIB}
    assert saved(spread(pinned=True)) == {}


def test_block_size_has_the_figure_of_replay():
    requests = dx12lab.example("requests")
    today, *others = (
        int(dx12lab.replay(requests, block_size=size * MIB)["peak_video_bytes"])
        for size in (64, 32, 16)
    )
    with pytest.warns(dx12lab.InputWarning, match="first placed"):
        assert saved(requests, "block_size") == {"block_size": today - min(others)}


def test_block_size_says_why_a_pool_can_end_below_one_block(shared):
    (path,) = shared.glob("samples/**/vma2_amd_sample.json")  # 7.69 MiB in a block of 32
    (row,) = (r for r in records(dx12lab.advise(dx12lab.load(path)), "action") if r["advice"])
    assert (row["kind"], row["saved_bytes"]) == ("block_size", (32 - 64 // 8) * MIB)
    assert "blocks of 64 MiB" in row["advice"]
    assert "an eighth of that" in row["advice"]


@pytest.mark.filterwarnings("ignore::dx12lab.InputWarning")
def test_a_heap_is_not_empty_if_its_tiles_may_be_unrecorded():
    events = [heap("tiles", 64 * MIB), op("reserved", "terrain", size=1024 * MIB)]
    assert saved(log(*events)) == {"release": 64 * MIB}
    assert saved(log(*events, op("notice", text="Mappings were lost.", hides="memory"))) == {}


def test_a_pool_too_large_to_plan_for_is_placed_again():
    capture = crowded(120, 12_000)
    idle = int(dx12lab.summary(capture)["idle_bytes"])
    assert 0.95 * idle < saved(capture, "defragment")["defragment"] <= idle
