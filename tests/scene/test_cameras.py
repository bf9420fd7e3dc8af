"""Which cameras a scene gets, and where the automatic ones stand."""

import io
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import dx12lab
from dx12lab import InputError, Scene, with_cameras
from dx12lab.scene.mesh import TextureUse
from dx12lab.scene.standing.level import Level
from dx12lab.streaming.verdict import frame_verdict
from tests.scene.levels import WALLS, Builder, hills, house, moved, town


def pixels_seen(scene, size=(96, 54), filter="trilinear"):
    """(view, texture, mip), as at 1080p, by the rasteriser."""
    from dx12lab.feedback.geometry import Geometry
    from dx12lab.feedback.pixel_counts import PixelCounter
    from dx12lab.feedback.settings import Settings

    counter = PixelCounter(Geometry(scene), Settings(sampler=dx12lab.Sampler(filter=filter)))
    counts = [counter.view(view, size).pixels for view in scene.cameras.views]
    return np.array(counts) * (1920 // size[0]) ** 2


def names_seen(scene):
    pairs = zip(scene.textures, pixels_seen(scene).sum((0, 2)), strict=True)
    return {texture.name for texture, pixels in pairs if pixels}


def test_rays_end_where_a_test_of_every_triangle_says():
    random = np.random.default_rng(1)
    transforms = moved(random.uniform(-2, 2, (5, 3)))
    transforms[:, :3, :3] = random.normal(size=(5, 3, 3))
    meshes = Builder().mesh("a", random.normal(size=(21, 4, 3)), instances=transforms)
    meshes = meshes.mesh("b", random.normal(size=(1, 4, 3))).meshes
    corners = np.concatenate([at[order] for mesh in meshes for at, order in mesh.placed()])
    a, edges = corners[:, 0], corners[:, 1:] - corners[:, :1]
    origins, ways = 3 * random.normal(size=(2, 100, 3))
    level = Level(meshes, "z")
    for cull in (False, True):
        expected = []
        for origin, way in zip(origins, ways, strict=True):
            system = np.stack([edges[:, 0], edges[:, 1], np.broadcast_to(-way, a.shape)], -1)
            u, v, t = np.linalg.solve(system, (origin - a)[..., None])[..., 0].T
            is_drawn = (np.cross(edges[:, 0], edges[:, 1]) @ way < 0) | (not cull)
            expected.append(
                t[(u > 0) & (v > 0) & (u + v < 1) & (t > 0) & is_drawn].min(initial=np.inf)
            )
        assert np.isfinite(expected).sum() > 20
        np.testing.assert_allclose(level.cast(origins, ways, cull=cull).distance, expected)


@pytest.mark.parametrize(
    ("two_sided", "metre", "up"),
    [(False, 1, "y"), pytest.param(True, 100, "z", marks=pytest.mark.slow)],
)
def test_a_house_is_seen_from_every_room_and_not_from_its_roof_or_cavity(two_sided, metre, up):
    scene = house(two_sided).scene(metre, up)
    x, y, z = np.roll(scene.cameras.places / metre, 1 - "xyz".index(up), 1).T
    assert ((x > 0.39) & (x < 11.81) & (abs(x - 6.1) > 0.49) & (abs(z - 2.5) < 2.11)).all()
    rooms = set(zip(y.round(2), x > 6, strict=True))
    assert rooms == {(height, side) for height in (1.7, 4.9, 8.1) for side in (False, True)}
    assert ("centimetre" in scene.cameras.phrase) == (metre == 100)
    assert not scene.cameras.is_walk
    assert names_seen(scene) == {t.name for t in scene.textures} - {"roof", "shell", "cavity floor"}
    sign = np.roll([8.07, 7.97, 0], "xyz".index(up) - 1)
    assert np.linalg.norm(scene.cameras.places / metre - sign, axis=1).min() < 0.6


def test_a_town_is_seen_from_its_streets_and_terrace_however_wide_the_plain():
    scene = town(5000).scene()
    x, y, z = scene.cameras.places.T
    assert not ((x + 25) % 20 < 12)[
        (abs(x - 1) < 26) & (abs(z + 9) < 16) & ((z + 25) % 20 < 12)
    ].any()
    assert y.max() == pytest.approx(4.7)
    assert names_seen(scene) == {"street", "houses", "terrace", "steps", "plaque"}


@pytest.mark.parametrize("two_sided", [pytest.param(False, marks=pytest.mark.slow), True])
def test_terrain_is_walked_on_and_not_the_sea_under_it_or_the_sky_round_it(two_sided):
    level = hills(two_sided).room("sky", (-400, -100, -400), (600, 500, 600))
    x, y, z = level.scene().cameras.places.T
    np.testing.assert_allclose(y, 4 * np.sin(x / 30) * np.cos(z / 20) + 1.7, atol=0.3)


def test_a_cavity_whose_walls_face_into_it_is_left_out():
    level = (
        Builder().room("hall", (0, 0, 0), (10, 4, 8)).box("cavity", (-0.2, 0, -0.2), (10.2, 5, 8.2))
    )
    places = level.room("cavity", (-2, -0.1, -2), (12, 5, 10)).scene().cameras.places
    assert (abs(places - (5, 1.7, 4)) < (5, 0.01, 4)).all()


@pytest.mark.parametrize("size", [(6, 3, 6), (30, 2.4, 1.2)])
def test_cameras_stay_in_a_room_that_stands_on_a_wide_bare_floor(size):
    level = Builder().ground(None, 500, -0.01).room("room", (0, 0, 0), size)
    places = level.scene().cameras.places
    assert len(places) > 4
    assert ((places > 0) & (places < size)).all()


@pytest.mark.parametrize("side", [1, 100])
def test_a_wide_bare_floor_does_not_push_the_orbit_away(side):
    alone = Builder(True).box("crate", (0, 0, 0), (1, 1, 1))
    expected = alone.scene(side).cameras
    assert expected.phrase == "an orbit of 60 frames"
    assert abs(alone.ground(None, 500).scene(side).cameras.places).max() < 3.1 * side


def test_towers_are_not_taken_for_furniture_in_centimetres():
    level = Builder().ground("street", 400)
    level.box("tower", (0, 0, 0), (40, 200, 40), instances=moved([(0, 0, 0), (80, 0, 0)]))
    np.testing.assert_allclose(level.scene().cameras.places[:, 1], 1.7)


@pytest.mark.parametrize(("unit", "metre"), [("an inch", 1 / 0.0254), ("a millimetre", 1000)])
def test_the_unit_follows_from_the_height_of_the_rooms(unit, metre):
    cameras = Builder().room("room", (0, 0, 0), (4, 3.2, 4)).scene(metre).cameras
    np.testing.assert_allclose(cameras.places[:, 1], 1.7 * metre)
    assert unit in cameras.phrase


def hut():
    return Builder().ground("street", 40).box("hut", (0, 0, 0), (6, 4, 6))


@pytest.mark.slow
@pytest.mark.parametrize(
    "level",
    [
        hut().ground("sea", 40_000, -5),
        hut().room("stars", [-1e5] * 3, [1e5] * 3).room("clouds", [-9e4] * 3, [9e4] * 3),
        hut().ground("plain", 400, -1).room("sky", (-300, -1, -300), (300, 300, 300)),
    ],
    ids=["sea", "two skies", "a sky on the ground"],
)
def test_a_vast_backdrop_does_not_take_cameras_off_the_street(level):
    assert level.scene().cameras.places[:, 1].max() == pytest.approx(1.7)


@pytest.mark.slow
def test_a_wide_roof_with_a_chimney_is_not_land():
    level = Builder(True).ground("street", 40).box("shed", (0, 0, 0), (30, 5, 30), WALLS[1:])
    level.box("roof", (0, 0, 0), (30, 5, 30), ["+y"]).box("chimney", (9, 5, 9), (9.9, 8, 9.9))
    assert level.scene().cameras.places[:, 1].max() == pytest.approx(1.7)


def hall():
    return Builder().room("hall", (0, 0, 0), (12, 3, 12))


def lightmapped():
    level = hall().box("hall", (8, 1, 0), (9, 2, 0.02), ["+z"]).tiled(4)
    level.names.append("lightmap")
    level.meshes = [
        replace(mesh, uses=(*mesh.uses, TextureUse(1, uv_set=1)), more_uvs=(mesh.uvs * times,))
        for mesh, times in zip(level.meshes, (1, 1 / 32), strict=True)
    ]
    return level


def side_room():
    level = Builder().room("tiles", (-200, 0, 2), (200, 2.6, 3.6))
    return level.room("tiles", (7.6, 0, 0), (9.4, 2.6, 1.8)).tiled(1 / 8)


def showcase():
    level = hall().box("glass", (0, 0, 1), (12, 3, 1), ["+z"], see_through=True)
    return level.box("art", (8, 1, 0), (9, 2, 0.5))


@pytest.mark.parametrize(
    ("level", "z"),
    [
        (hall().box("hall", (8, 1, 0), (9, 2, 0.02), ["+z"]).tiled((2, 1 / 8)), 0.47),
        pytest.param(lightmapped(), 0.47, marks=pytest.mark.slow),
        pytest.param(side_room(), 0.45, marks=pytest.mark.slow),
        pytest.param(showcase(), 1.45, marks=pytest.mark.slow),
    ],
    ids=["stretched", "lightmap", "side room", "showcase"],
)
def test_a_walker_who_looks_all_round_needs_no_finer_mip(level, z):
    scene = level.scene()
    scene = scene.with_textures([dx12lab.Texture(16384, 16384, "BC7_UNORM")] * len(level.names))
    eye = np.array([8.5, 1.7, z])
    walker = scene.with_path(eye, eye + np.random.default_rng(0).normal(size=(60, 3)))
    automatic, walked = (
        (pixels_seen(each, filter="anisotropic").sum(0) > 0).argmax(1) for each in (scene, walker)
    )
    assert names_seen(scene) == set(level.names)
    assert (automatic <= walked).all()


def test_an_eye_height_sets_the_scale_and_the_same_level_gets_the_same_cameras():
    scene = Builder().room("room", (0, 0, 0), (4, 3, 4)).scene(0.01)
    first, second = (scene.with_standing_places(eye_height=0.015).cameras for _ in range(2))
    np.testing.assert_array_equal(first.places, second.places)
    np.testing.assert_allclose(first.places[:, 1], 0.015)
    with pytest.raises(InputError, match="no floor with room"):
        Builder().room("walls", (0, 0, 0), (9, 3, 9), WALLS).scene().with_standing_places()


def test_a_path_comes_before_the_cameras_of_the_file_and_those_before_automatic_ones():
    scene = Builder().box("crate", (0, 0, 0), (1, 1, 1)).scene()
    filed = replace(scene, file_cameras=scene.with_path([(0, 0, 3), (3, 0, 0)], (0, 0, 0)).path)
    assert (filed.cameras.phrase, filed.cameras.is_walk) == ("the file's 2 cameras", False)
    walked = filed.with_orbit().with_path((0, 0, 5), (0, 0, 0))
    assert (walked.cameras.phrase, walked.frames) == ("a path of 1 frame", 1)
    assert with_cameras(walked, "auto").cameras.phrase == "an orbit of 60 frames"


def test_separate_views_say_nothing_of_pop_in():
    views = Scene.builtin("plane").with_standing_places()
    run = dx12lab.stream(dx12lab.simulate_feedback(views, frames=range(2)))
    for verdict in (run.attrs["verdict"], frame_verdict(run, 0)):
        assert "separate views, not a walk" in verdict
        assert "latency" not in verdict


def read(text, encoding="utf-8"):
    return with_cameras(Scene(), io.BytesIO(text.encode(encoding))).cameras


@pytest.mark.parametrize(
    "text",
    [
        "eye_x,eye_y,eye_z,target_x,target_y,target_z,fov_y_degrees\n-9,1.75,0,1,2,0,45\n",
        "Hall\r\nX;Y;Z;Look X;Look Y;Look Z;FOV (deg)\r\n;;;;;;\r\n-9;1,75;0;1;2;0;45°\r\n",
        "name\tPosX\tPosY\tPosZ\tdir_x\tdir_y\tdir_z\tfov\ndoor\t-9\t1.750\t0\t1e1\t.25\t0\t45",
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_table_of_cameras_as_people_save_it(text, encoding):
    (view,) = read(text, encoding).views
    assert (*view.position, *view.target, view.fov) == (-9, 1.75, 0, 1, 2, 0, 45)


HEADER = "x;y;z;target_x;target_y;target_z"


def test_only_frames_that_count_up_are_a_walk():
    rows = "0;1;0;0;1;5;{}\n0;1;1;0;1;5;{}\n"
    assert read(f"{HEADER};frame\n" + rows.format(7, 8)).is_walk
    assert not read(f"{HEADER};frame\n" + rows.format(0, 60)).is_walk
    assert not read(f"{HEADER};view\n" + rows.format(7, 8)).is_walk


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x;y;z;yaw;pitch\n0;1;0;90;0\n", "lacks target_x"),
        (f"{HEADER}\n0;1;0;0;1;5\n0;;0;0;1;5\n", "line 3.*eye_y is not a number"),
        (f"{HEADER}\n0;1;0;0;1;0\n", "no direction"),
        (f"{HEADER}\n1,250;1.5;0;0;1;0\n", "thousands"),
        (f"{HEADER}\n1.250;1,5;0;0;1;0\n", "thousands"),
        (f"{HEADER};fov\n0;1;0;0;1;5;1.05\n", "in degrees"),
        (f"{HEADER};fov_x\n0;1;0;0;1;5;90\n", "vertical"),
    ],
)
def test_an_unclear_table_is_refused(text, message):
    with pytest.raises(InputError, match=message):
        read(text)


@pytest.mark.slow
def test_sponza_is_seen_from_inside_at_least_as_finely_as_in_the_key(shared):
    scene = dx12lab.load(shared / "samples/gltf/sponza_cd.glb")
    scene = scene.with_textures([dx12lab.Texture(2048, 2048, "BC7_UNORM")] * len(scene.textures))
    assert (abs(scene.cameras.places - (-0.5, 3.5, -0.25)) < (11, 3, 5)).all()
    key = pd.read_csv(shared / "reference/level/mips_ellipse.csv").sort_values("mip")
    needed = (
        key[key.groupby(["view", "image"])["pixels"].cumsum() >= 2000].groupby("image")["mip"].min()
    )
    finer = pixels_seen(scene, (160, 90)).cumsum(2).max(0)
    for image, pixels in zip(scene.images, finer, strict=True):
        assert pixels[needed.get(image.number, -1)] > 0
