import numpy as np
import pytest

from dx12lab import Sampler, Scene, Texture
from dx12lab.feedback.render import Renderer
from dx12lab.feedback.settings import Settings


def view_of(image, size, viewport=None, texture_side=512):
    """A square that fills the frame."""
    positions = [[-1, 1, 0], [1, 1, 0], [-1, -1, 0], [1, -1, 0]]
    uvs, texture = (
        [[0, 0], [1, 0], [0, 1], [1, 1]],
        Texture(texture_side, texture_side, "BC7_UNORM"),
    )
    scene = Scene().with_mesh(positions, uvs, [[0, 2, 1], [1, 2, 3]], texture, image=image)
    camera = scene.with_path((0, 0, 1), (0, 0, 0), fov=90).camera(0)
    return Renderer(scene).view(camera, size, Settings(viewport or size, Sampler()))


def stripes(period):
    return np.broadcast_to(
        np.uint8(np.arange(512) % period < period // 2)[:, None] * 200, (512, 512, 3)
    )


def test_a_picture_shows_the_image_the_right_way_up():
    corners = np.array([[(200, 0, 0), (0, 200, 0)], [(0, 0, 200), (200, 200, 200)]], np.uint8)
    picture = view_of(corners.repeat(32, 0).repeat(32, 1), (51, 51)).picture
    assert picture.shape == (51, 51, 3)
    np.testing.assert_allclose(picture[12::25, 12::25], corners, atol=15)


def test_missing_mips_blur_only_the_tiles_that_lack_them():
    view = view_of(stripes(8), (512, 512))
    residency = {0: np.array([[0, 3], [0, 0]], np.uint8)}
    blurred, missing = view.with_residency(residency)
    assert view.picture[:256, 256:].std() > 80
    assert blurred[:256, 256:].std() < 2  # a texel of mip 3 holds a whole period
    blurred[:256, 256:] = view.picture[:256, 256:]
    assert (blurred == view.picture).all()
    np.testing.assert_allclose(missing[128::256, 128::256], residency[0], atol=1e-5)
    assert (view.with_residency({})[0] == view.picture).all()


def test_a_small_picture_has_the_lods_and_the_blur_of_the_frame_that_it_stands_for():
    view = view_of(stripes(16), (128, 128), viewport=(256, 256))
    assert view.samples().lod == pytest.approx(np.ones((128, 128)), abs=1e-5)
    assert (view.samples().mip == 1).all()
    assert (view.with_residency({0: np.ones((2, 2), np.uint8)})[0] == view.picture).all()
    assert view.with_residency({0: np.full((2, 2), 3, np.uint8)})[0].std() < 2 < view.picture.std()


def test_the_last_tile_of_an_odd_texture_is_narrower():
    view = view_of(stripes(8), (600, 600), texture_side=600)
    _, missing = view.with_residency({0: np.array([[0, 0, 2]] * 3, np.uint8)})
    assert np.flatnonzero(missing[0] > 1).tolist() == list(range(512, 600))
