import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dx12lab import FeedbackMap, InputError, Sampler, Texture
from tests.feedback import slow_model
from tests.support import KIB

TEXTURE = Texture(1024, 1024, "BC7_UNORM")
POINT = Sampler(filter="point")
MODES = st.sampled_from(["wrap", "mirror", "clamp", "border", "mirror_once"])
SAMPLERS = st.builds(
    Sampler,
    filter=st.sampled_from(["point", "bilinear", "trilinear", "anisotropic"]),
    address=st.tuples(MODES, MODES),
    bias=st.floats(-2, 2),
    min_lod=st.sampled_from([0, 0, 1.5]),
    max_lod=st.sampled_from([100, 100, 2.25]),
)
PLACES = st.floats(-2.5, 2.5) | st.integers(-32, 32).map(lambda n: n / 16)


@settings(max_examples=200)
@given(
    size=st.tuples(st.integers(16, 90), st.integers(8, 90)),
    region=st.sampled_from([(4, 4), (8, 4)]),
    sampler=SAMPLERS,
    samples=st.lists(st.tuples(PLACES, PLACES, st.floats(-1, 7)), min_size=1, max_size=5),
    style=st.sampled_from(["texels", "splat"]),
)
def test_maps_equal_a_slow_model(size, region, sampler, samples, style):
    texture = Texture(*size, "R8_UNORM")
    feedback_map = FeedbackMap(texture, region, style=style)
    feedback_map.write_level(np.array(samples)[:, :2], np.array(samples)[:, 2], sampler=sampler)
    texels = [
        t for *uv, lod in samples for t in slow_model.texels_of_level(texture, sampler, uv, lod)
    ]
    min_mip, used = slow_model.maps_of(texels, texture, region, splat=style == "splat")
    np.testing.assert_array_equal(feedback_map.min_mip(), min_mip)
    assert slow_model.used_cells(feedback_map) == used


@given(
    size=st.tuples(st.integers(128, 1500), st.integers(128, 1500)),
    side=st.sampled_from([32, 64]),
    samples=st.lists(st.tuples(st.floats(0, 1), st.floats(0, 1), st.floats(0, 4)), max_size=4),
)
def test_tiles_are_those_over_each_cell_at_its_mip_and_all_coarser(size, side, samples):
    texture = Texture(*size, "R8G8B8A8_UNORM")
    feedback_map = FeedbackMap(texture, side)
    for *uv, lod in samples:
        feedback_map.write_level(uv, lod)
    min_mip, tiles = feedback_map.min_mip(), feedback_map.tiles()
    assert len(tiles) == (min(size) // 128).bit_length()
    for mip, wanted in enumerate(tiles):
        width, height = texture.mip_size(mip)
        assert wanted.shape == (-(-height // 128), -(-width // 128))
        rows = [
            slow_model.overlapping(y, y + 128, height, size[1], side) for y in range(0, height, 128)
        ]
        columns = [
            slow_model.overlapping(x, x + 128, width, size[0], side) for x in range(0, width, 128)
        ]
        expected = [[min_mip[np.ix_(y, x)].min() <= mip for x in columns] for y in rows]
        assert wanted.tolist() == expected


def test_one_request_costs_its_tile_its_parents_and_the_tail():
    feedback_map = FeedbackMap(TEXTURE)
    assert (feedback_map.region, feedback_map.needed_bytes()) == ((256, 256), 64 * KIB)
    feedback_map.write_level((0.9, 0.1), 0)
    assert [np.argwhere(mip).tolist() for mip in feedback_map.tiles()] == [
        [[0, 3]],
        [[0, 1]],
        [[0, 0]],
    ]
    assert feedback_map.needed_bytes() == 4 * 64 * KIB


def test_writes_keep_the_minimum_until_a_clear():
    feedback_map = FeedbackMap(TEXTURE)
    for lod, finest in ((3, 3), (1, 1), (2, 1)):
        feedback_map.write_level((0.1, 0.1), lod)
        assert feedback_map.min_mip()[0, 0] == finest
    feedback_map.min_mip()[:] = 0  # a copy
    assert feedback_map.min_mip()[0, 0] == 1
    feedback_map.clear()
    assert (feedback_map.min_mip() == 255).all()
    assert not slow_model.used_cells(feedback_map)


def test_a_resolved_map_has_rows_of_256_bytes():
    feedback_map = FeedbackMap(TEXTURE, (16, 32))
    feedback_map.write_level((0.3, 0.7), 2)
    assert feedback_map.resolve().shape == (32, 256)
    np.testing.assert_array_equal(feedback_map.resolve()[:, :64], feedback_map.min_mip())


@pytest.mark.parametrize("shape", [(4, 4), (5, 3)])
def test_implicit_gradients_come_from_the_neighbouring_pixels(shape):
    y, x = np.indices(shape)
    uv = np.stack([x * 4, y * 2], -1) / 1024 + 0.1
    feedback_map = FeedbackMap(TEXTURE)
    feedback_map.write(uv)
    assert slow_model.used_cells(feedback_map) == {(2, 0, 0)}
    feedback_map.write_bias(uv, -1)
    assert slow_model.used_cells(feedback_map) == {(2, 0, 0), (1, 0, 0)}


def test_a_share_of_the_samples_is_written_and_a_seed_repeats_it():
    centres = (np.stack(np.indices((64, 64)), -1) + 0.5) / 64
    maps = [FeedbackMap(TEXTURE, 16, share=0.25, seed=seed) for seed in (1, 1, 2)]
    for each in maps:
        each.write_level(centres, 0)
    first, same, other = (each.min_mip() == 0 for each in maps)
    assert first.mean() == pytest.approx(0.25, abs=0.03)
    assert (first == same).all()
    assert (first != other).any()
    maps[0].write_level(centres, 0)
    assert (maps[0].min_mip() == 0).mean() == pytest.approx(1 - 0.75**2, abs=0.03)


def test_a_nan_coordinate_is_zero_and_an_endless_gradient_reads_the_last_mip():
    feedback_map = FeedbackMap(TEXTURE)
    feedback_map.write_level((np.nan, 0.9), 0, sampler=POINT)
    assert slow_model.used_cells(feedback_map) == {(0, 0, 3)}
    feedback_map.write_grad((0.5, 0.5), (np.inf, 0), (0, 0))
    assert slow_model.used_cells(feedback_map) == {(0, 0, 3), (10, 0, 0)}


@settings(max_examples=150)
@given(
    values=st.lists(st.floats(), min_size=8, max_size=8),
    sampler=SAMPLERS,
    model=st.sampled_from(["spec", "nvidia", "conservative", "simple"]),
)
def test_any_floats_give_a_valid_map(values, sampler, model):
    feedback_map = FeedbackMap(Texture(100, 37, "R8_UNORM"), 4, model, style="single")
    vectors = np.reshape(values[:6], (3, 2))
    feedback_map.write_grad(*vectors, sampler=sampler, clamp=values[6], array_slice=values[7])
    feedback_map.write_bias(np.reshape(values, (2, 2, 2)), values[6], sampler=sampler)
    feedback_map.write_level(vectors, values[7], sampler=sampler)
    assert set(feedback_map.min_mip().ravel()) <= {*range(7), 255}
    assert "border" in sampler.address or slow_model.used_cells(feedback_map)


def draw(**changes):
    given = {
        "positions": np.ones((3, 4)),
        "uvs": np.ones((3, 2)),
        "indices": [0, 1, 2],
        "viewport": (8, 8),
    }
    FeedbackMap(TEXTURE).draw(**given | changes)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: FeedbackMap(TEXTURE, (2, 4)), "at least 4"),
        (lambda: FeedbackMap(TEXTURE, (48, 64)), "power of two"),
        (lambda: FeedbackMap(TEXTURE, 1024), "at most half"),
        (lambda: FeedbackMap(TEXTURE, "64"), "whole number"),
        (lambda: FeedbackMap(Texture(4, 4, "R8_UNORM")), "needs 8 texels"),
        (lambda: FeedbackMap(Texture(64, 64, "R8_UNORM", depth=4, dimension="3d")), "2D texture"),
        (lambda: FeedbackMap(Texture(65536, 65536, "R8_UNORM"), 4), "DX12LAB_MAX_ROWS"),
        (lambda: FeedbackMap("rock.dds"), "needs a dx12lab.Texture"),
        (lambda: FeedbackMap(TEXTURE, model="amd"), "'nvidia'"),
        (lambda: FeedbackMap(TEXTURE, style="all"), "'splat'"),
        (lambda: FeedbackMap(TEXTURE, share=2), "from 0 to 1"),
        (lambda: FeedbackMap(TEXTURE).region_used(11), "from 0 to 10"),
        (lambda: FeedbackMap(TEXTURE).min_mip(array_slice=1), "array_slice"),
        (lambda: FeedbackMap(TEXTURE).write(np.zeros((9, 2))), "write_grad"),
        (lambda: FeedbackMap(TEXTURE).write_level((0, 0, 0), 0), r"\(\.\.\., 2\)"),
        (lambda: FeedbackMap(TEXTURE).write_level(np.zeros((3, 2)), [0, 1]), "different numbers"),
        (lambda: FeedbackMap(TEXTURE).write_level((0, 0), "fine"), "must hold numbers"),
        (lambda: FeedbackMap(TEXTURE).write_level((0, 0), 0, sampler="point"), "dx12lab.Sampler"),
        (lambda: draw(indices=[0, 1, 3]), "not one of the 3 vertices"),
        (lambda: draw(indices=[0, 1, -1]), "not one of the 3 vertices"),
        (lambda: draw(indices=[0, 1]), "three for each"),
        (lambda: draw(uvs=np.ones((2, 2))), "3 positions but 2 uvs"),
        (lambda: draw(viewport=(0, 8)), "at least 1"),
        (lambda: draw(viewport=8), "width, height"),
        (lambda: draw(viewport=(10**6, 8)), "DX12LAB_MAX_VIEWPORT_SIDE"),
        (lambda: Texture(8, 8, "BC7"), "BC7_UNORM"),
        (lambda: Texture(8, 8, "R8_UNORM", mips=5), "from 0 to 4"),
        (lambda: Texture(10**6, 8, "R8_UNORM"), "DX12LAB_MAX_TEXTURE_SIDE"),
        (lambda: Sampler(filter="cubic"), "'trilinear'"),
        (lambda: Sampler(filter="anisotropic", max_anisotropy=32), "from 1 to 16"),
        (lambda: Sampler(address="repeat"), "'wrap'"),
        (lambda: Sampler(bias=np.nan), "must be a number"),
    ],
)
def test_bad_input_is_refused_with_its_rule(call, words):
    with pytest.raises(InputError, match=words):
        call()


def test_direct3d_spellings_are_understood():
    assert Texture(8, 8, "dxgi_format_bc7_unorm") == Texture(8, 8, 98) == Texture(8, 8, "BC7_UNORM")
    sampler = Sampler(filter="D3D12_FILTER_ANISOTROPIC", address="D3D12_TEXTURE_ADDRESS_MODE_CLAMP")
    assert sampler == Sampler(filter="anisotropic", address="clamp")
