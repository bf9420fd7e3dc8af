"""The simulations take numbers, flags and arrays in the same forms, and refuse the same ones."""

import io

import numpy as np
import pytest
import xarray as xr

import dx12lab
from dx12lab import FeedbackMap, InputError, Sampler, Scene, Texture

TEXTURE = Texture(1024, 1024, "BC7_UNORM")
MAPS = [np.zeros((4, 4, 4), np.uint8)]
HUGE, PAIR, DATASET = 10**400, np.array([1, 2]), xr.Dataset({"a": 1})


def requests():
    return dx12lab.load(io.BytesIO(b"op,id,size\nalloc,a,9\n"))


def run(**options):
    return dx12lab.stream(dx12lab.feedback_from_maps([TEXTURE], MAPS), **options)


@pytest.mark.parametrize("form", [float, np.float32, np.int16, xr.DataArray])
def test_a_whole_number_may_come_from_arithmetic_or_from_a_dataset(form):
    assert Texture(form(1024), form(1024), "BC7_UNORM") == TEXTURE
    assert FeedbackMap(TEXTURE, region=form(64)).region == (64, 64)
    assert Scene().with_orbit(frames=form(2)).frames == 2
    streamed = run(latency=form(2))
    assert dx12lab.residency(streamed, frame=form(1), texture=form(0)).min() == 3
    assert dx12lab.residency(streamed, frame=form(2), texture=form(0)).max() == 0
    placed = dx12lab.replay(requests(), heap_tier=form(1))
    assert placed.heap_tier == 1
    assert dx12lab.defragment(placed, max_moves_per_pass=form(1)).move_count == 0


def test_empty_lists_write_nothing():
    feedback = FeedbackMap(TEXTURE)
    feedback.write_level([], [])
    feedback.write_grad([], [], [])
    feedback.draw([], [], [], viewport=(8, 8))
    assert (feedback.min_mip() == 255).all()


@pytest.mark.parametrize(
    "call",
    [
        lambda: dx12lab.replay(requests(), fixed_blocks="false"),
        lambda: dx12lab.replay(requests(), heap_tier=PAIR),
        lambda: dx12lab.replay(requests(), pools=PAIR),
        lambda: dx12lab.pack(requests(), effort=HUGE),
        lambda: dx12lab.pack(requests(), resources=DATASET),
        lambda: dx12lab.defragment(dx12lab.replay(requests()), cpu_copies="no"),
        lambda: dx12lab.defragment(dx12lab.replay(requests()), strategy="full", block_order={}),
        lambda: run(compression=HUGE),
        lambda: run(tail_tiles=DATASET),
        lambda: dx12lab.residency(run(), texture=PAIR),
        lambda: dx12lab.feedback_from_maps([TEXTURE], [DATASET]),
        lambda: dx12lab.feedback_from_maps([TEXTURE], MAPS, reported=DATASET),
        lambda: dx12lab.sweep(max, 1, over={"key": [None]}),
        lambda: FeedbackMap(TEXTURE).write_level(DATASET, 0),
        lambda: Sampler(bias=-HUGE),
        lambda: Scene(textures=["stone.png"]),
        lambda: Scene(meshes=3),
        lambda: dx12lab.simulate_feedback("plane", viewport=DATASET),
        lambda: dx12lab.explain_failure(dx12lab.replay(requests()), 1, pool=PAIR),
        lambda: dx12lab.explain_failure(dx12lab.replay(requests()), 1, max_heaps=PAIR),
        lambda: dx12lab.lifetimes(requests(), frames_in_flight=PAIR),
        lambda: dx12lab.Recorder(heap_tier=PAIR),
        lambda: dx12lab.Recorder(uma="false"),
    ],
)
def test_the_wrong_kind_of_value_is_an_input_error(call):
    with pytest.raises(InputError):
        call()
