import gc
import math
import subprocess
import sys
import weakref
from types import SimpleNamespace

import numpy as np
import pytest

import dx12lab
from dx12lab import FeedbackExplorer, InputError, LodExplorer, Sampler, Texture
from tests.support import KIB, texture_map


def column(widget, source, name):
    return list(widget.figure.select_one({"name": source}).data[name])


def recorded():
    textures = [Texture(1024, 1024, "BC7_UNORM", name=name) for name in ("rock", "<b>moss</b>")]
    maps = np.full((2, 2, 4, 4), 255, np.uint8)
    maps[1, :, 0, 3] = 0
    return dx12lab.feedback_from_maps(textures, maps, frames=[5, 9], reported=[[1, 1], [1, 0]])


def test_lod_follows_the_geometry():
    # At 12 m a pixel of a 60 degree, 1080-row view is this many texels, at 256 to the metre.
    texels = 12 * 2 * math.tan(math.radians(30)) / 1080 * 256
    widget = LodExplorer(distance=12, tilt=0)
    assert widget.lod == pytest.approx(math.log2(texels), abs=0.01)
    widget.tilt = 60
    assert (widget.lod, widget.mips) == (pytest.approx(math.log2(2 * texels), abs=0.01), [2, 3])
    widget.filter = "anisotropic"
    assert widget.lod == pytest.approx(math.log2(texels), abs=0.01)
    widget.bias, widget.distance = -0.3, 24.5  # neither is a step of its slider
    assert widget.lod == pytest.approx(math.log2(texels * 24.5 / 12) - 0.3, abs=0.01)
    weights = column(widget, "fine_mip_texels", "weight") + column(
        widget, "coarse_mip_texels", "weight"
    )
    assert sum(weights) == pytest.approx(1)
    widget.pixel = (0, 0)
    assert "misses" in widget.verdict
    assert not column(widget, "fine_mip_texels", "weight")
    widget.close()


@pytest.mark.parametrize("filter", ["point", "bilinear", "trilinear", "anisotropic"])
def test_lod_explorer_works_at_the_ends_of_its_sliders(filter):
    widget = LodExplorer(filter=filter, distance=0.5, tilt=0, bias=-4)
    assert (widget.lod, widget.mips) == (0, [0])
    widget.tilt, widget.bias, widget.distance = 89, 15, 30
    assert (widget.lod, widget.mips) == (12, [12])
    widget.close()


def test_the_explorer_shows_what_a_simulation_gives():
    widget = FeedbackExplorer(dx12lab.example("town"), frame=30, texture="ground")
    np.testing.assert_array_equal(widget.min_mip, texture_map(dx12lab.example("town"), 30, 0))
    widget.resolution, widget.bias, widget.region, widget.filter = 360, 1, 64, "trilinear"
    options = {"viewport": (640, 360), "sampler": Sampler(bias=1), "region": 64, "frames": [30]}
    np.testing.assert_array_equal(
        widget.min_mip, texture_map(dx12lab.simulate_feedback("town", **options), 0, 0)
    )
    before = widget.needed_bytes
    widget.distance, widget.tilt = 8, 60
    assert widget.needed_bytes < before
    widget.close()


@pytest.mark.parametrize("region", [32, (128, 64)])
def test_moving_the_camera_keeps_the_settings_that_the_feedback_was_made_with(region):
    options = {"viewport": (320, 180), "region": region, "style": "single"}
    feedback = dx12lab.simulate_feedback("plane", frames=[0], sampler=Sampler(bias=-2), **options)
    widget = FeedbackExplorer(feedback)
    assert (widget.region, widget.style) == (32 if region == 32 else -1, "single")
    widget.turn = 360  # the same view, simulated anew
    assert "The frames are" in widget.note
    np.testing.assert_array_equal(widget.min_mip, texture_map(feedback, 0, 0))
    widget.close()


def test_a_frame_that_was_made_ahead_is_that_of_the_settings_on_show():
    feedback = dx12lab.simulate_feedback("plane", viewport=(320, 180), frames=range(40, 44))
    coarse = dx12lab.simulate_feedback("plane", viewport=(160, 90), frames=[43])
    widget = FeedbackExplorer("plane", frame=40)
    widget.resolution = 180
    for at in (1, 2):
        widget.frame += 1
        np.testing.assert_array_equal(widget.min_mip, texture_map(feedback, at, 0))
    widget.resolution, widget.frame = 90, 43
    np.testing.assert_array_equal(widget.min_mip, texture_map(coarse, 0, 0))
    widget.close()


def test_a_scene_is_given_alone_or_beside_its_feedback():
    scene = dx12lab.Scene.builtin("plane").with_path([0, 2, 4], [0, 0, 0])
    feedback = dx12lab.simulate_feedback(scene)
    for widget in (FeedbackExplorer(scene=scene), FeedbackExplorer(feedback, scene=scene)):
        assert column(widget, "frame_picture", "url")
        np.testing.assert_array_equal(widget.min_mip, texture_map(feedback, 0, 0))
        widget.close()


def test_textures_with_equal_or_long_names_are_told_apart():
    ending = "/textures/characters/albedo.png"
    names = "rock", "rock", "rock #0", f"hero{ending}", f"villain{ending}"
    textures = [Texture(1024, 1024, "BC7_UNORM", name=name) for name in names]
    feedback = dx12lab.feedback_from_maps(textures, np.zeros((5, 1, 4, 4), np.uint8))
    widget = FeedbackExplorer(feedback, texture="rock #1")
    assert widget.verdict.startswith("Frame 0: rock #1 needs")
    assert len(set(column(widget, "texture_bytes_bars", "name"))) == 5
    widget.close()


def test_a_frame_or_texture_that_only_another_view_has_is_kept():
    widget = FeedbackExplorer(recorded(), texture=0)
    widget.frame, widget.texture = 2, 77
    assert (widget.frame, widget.texture, widget.error) == (2, 77, "")
    assert widget.verdict.startswith("Frame 5, the first after 2: <b>moss</b> needs")
    widget.close()


def test_a_chosen_pixel_outlasts_a_change_of_region_and_a_bad_region_is_shown():
    widget = FeedbackExplorer("plane", frame=89)  # it looks at the texture's centre
    widget._pixel_tapped(SimpleNamespace(x=0.505, y=0.505))
    assert widget.selection == [8 * 16 + 8]
    widget.region = 1024
    assert widget.selection == [2 * 4 + 2]
    widget.region = 48
    widget.frame, widget.mip = 88, 1
    assert "power of two" in widget.error
    with pytest.raises(InputError, match="power of two"):
        _ = widget.min_mip
    widget.region = 0
    assert (widget.error, widget.min_mip.shape) == ("", (16, 16))
    widget.close()


def test_recorded_feedback_has_maps_tiles_and_bytes():
    widget = FeedbackExplorer(recorded())
    assert (widget.texture, widget.needed_bytes) == (1, 5 * 64 * KIB)
    assert widget.verdict.startswith("Frame 5: <b>moss</b> needs 256 KiB, 18.2% of the 1.38 MiB")
    assert column(widget, "tiles_labels", "text") == [
        "mip 0: 1/16",
        "mip 1: 1/4",
        "mip 2: 1/1",
        "mips 3+: 1 tile",
    ]
    widget.selection = [16 + 3]
    assert "Region (3, 0): the finest mip asked for is 0, which takes 3 tiles" in widget.note
    widget.mip = 1
    assert column(widget, "tiles_cells", "image")[0].tolist() == [[255, 1], [255, 255]]
    widget.frame = 7
    assert widget.verdict.startswith("Frame 5, the last that was recorded before 7: ")
    widget.frame = 9
    assert "not recorded" in widget.verdict
    assert "The 1 texture that reported: 64 KiB" in widget.verdict
    widget.close()


def test_a_wide_texture_is_drawn_wide():
    wide = dx12lab.feedback_from_maps(Texture(2048, 512, "BC7_UNORM"), np.zeros((1, 2, 8), int))
    widget = FeedbackExplorer(wide)
    assert column(widget, "tiles_cells", "dw")[0] == 4 * column(widget, "tiles_cells", "dh")[0]
    widget._map_tapped(SimpleNamespace(x=0.9, y=0.9))
    assert widget.selection == [15]
    widget._map_tapped(SimpleNamespace(x=0.9, y=2))  # below it
    assert widget.selection == []
    widget.close()


def test_recorded_feedback_opens_from_a_path_without_numba(tmp_path):
    dx12lab.save(recorded().isel(texture=[1]), tmp_path / "maps.nc")
    code = "import sys, dx12lab; widget = dx12lab.FeedbackExplorer(sys.argv[1])\n"
    code += "print(widget.texture, 'numba' in sys.modules)"
    run = subprocess.run(
        [sys.executable, "-c", code, tmp_path / "maps.nc"],
        capture_output=True,
        text=True,
        check=True,
    )
    assert run.stdout.split() == ["1", "False"]


@pytest.mark.parametrize("make", [LodExplorer, lambda: FeedbackExplorer("plane")])
def test_a_closed_widget_is_freed(make):
    widget = make()
    alive = weakref.ref(widget)
    widget.close()
    del widget
    gc.collect()
    assert alive() is None


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: FeedbackExplorer("plane", frame=90), "from 0 to 89"),
        (lambda: FeedbackExplorer("plane", texture="rock"), "'board'"),
        (lambda: FeedbackExplorer(dx12lab.example("dump")), "A feedback is needed"),
        (lambda: FeedbackExplorer(recorded(), scene="plane"), "does not have the textures"),
        (lambda: FeedbackExplorer("town", scene="plane"), "only once"),
        (lambda: LodExplorer(tilt=90), "from 0 to 89"),
    ],
)
def test_bad_arguments_are_refused(make, words):
    with pytest.raises(InputError, match=words):
        make()
