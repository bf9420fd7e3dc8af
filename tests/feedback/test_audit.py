"""`audit_textures`, against arithmetic on squares that face the camera."""

import csv
import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from PIL import Image

import dx12lab
from dx12lab import InputError, Sampler, Scene, Texture
from dx12lab.cli.main import cli
from dx12lab.model.notices import Notice
from dx12lab.reports.audit_text import audit_text
from dx12lab.scene.mesh import AlphaTest, SourceImage, TextureUse
from tests.feedback.walls import VIEWPORT, bc7, chain, gallery, one_square, seen, with_square
from tests.support import MIB

SAVED = chain(1024) - chain(128)


def audit(scene, **options):
    return dx12lab.audit_textures(scene, **{"viewport": VIEWPORT} | options)


def rows(scene, **options):
    return dx12lab.table(audit(scene, **options), "texture")


def test_each_kind_of_texture_gets_its_advice():
    result = audit(gallery())
    assert list(result["texture_status"].values) == [
        *("reduce", "keep", "too_small", "not_seen", "stand_in")
    ]
    assert result["texture_needed_mip"].values.tolist() == [3, 0, 0, -1, -1]
    assert result["texture_advised_width"].values.tolist() == [128, 128, 16, -1, -1]
    assert result["texture_saved_bytes"].values.tolist() == [SAVED, 0, 0, 0, 0]
    assert result["texture_magnification"].values.tolist() == [1, 1, 4, -1, -1]
    assert result["texture_pixels"].values.tolist() == [96**2] * 3 + [0, 96**2]
    assert result["mip_pixels"].sel(texture=0, mip=3) == 96**2
    assert result["bytes"] == sum(map(chain, (1024, 128, 16, 2048)))
    assert (result["saved_bytes"], result["not_seen_bytes"]) == (SAVED, chain(2048))
    for words in ("a path of 1 frame", "256x256", "16x anisotropic", "not seen", "is missing"):
        assert words in result.attrs["verdict"]


def test_the_advised_size_needs_all_of_itself_and_is_not_magnified():
    again = rows(one_square(bc7(int(rows(gallery())["advised_width"][0])), 96))
    assert (again["status"][0], again["needed_mip"][0]) == ("keep", 0)


def test_a_texture_that_is_seen_only_in_its_packed_tail_is_seen():
    row = rows(one_square(bc7(2048), 3)).loc[0]
    assert (row["status"], row["needed_mip"], row["advised_width"]) == ("reduce", 9, 4)


@pytest.mark.parametrize(("ignored", "mip"), [(8, 0), (9, 3)])
def test_only_the_stated_number_of_pixels_is_ignored(ignored, mip):
    scene = with_square(one_square(bc7(1024), 96), bc7(1024), 3, left=200, uv=4 / 1024)
    assert rows(scene, ignore_pixels=ignored)["needed_mip"][0] == mip


def test_a_mask_that_cuts_everything_away_is_still_needed_unless_it_is_hidden():
    scene = with_square(one_square(bc7(1024), 96), bc7(512), 96, z=1)
    clear = np.zeros((4, 4), np.uint8)
    meshes = [replace(mesh, alpha_test=AlphaTest(mesh.uses[0], clear)) for mesh in scene.meshes]
    result = audit(replace(scene, meshes=meshes))
    assert result["texture_status"].values.tolist() == ["reduce", "not_seen"]
    assert result["texture_needed_mip"][0] == 3


def test_a_texture_that_is_too_small_is_listed_with_a_larger_size_where_it_needs_one():
    result = audit(one_square(bc7(16, "small"), 96), viewport=[(64, 64), VIEWPORT])
    (line,) = (each for each in audit_text(result, most_rows=1).splitlines() if "(4x)" in each)
    assert line.split()[-3:-1] == ["16x16", "64x64"]


def test_cameras_that_nobody_chose_are_doubted():
    scene = one_square(bc7(1024), 96)
    assert "nearer" not in audit(scene).attrs["verdict"]
    assert "taken for an object" in audit(scene, cameras="auto").attrs["verdict"]
    filed = replace(scene, path=(), file_cameras=scene.path)
    assert "nearer than the file's cameras" in audit(filed).attrs["verdict"]


def test_the_command_takes_an_eye_height_and_an_up_axis(tmp_path):
    Image.new("RGB", (64, 64)).save(tmp_path / "a.png")
    (tmp_path / "a.mtl").write_text("newmtl m\nmap_Kd a.png\n")
    corners = "v 5 0 0\nv 5 9 0\nv 5 9 9\nv 5 0 9\nvt 0 0\nvt 1 0\nvt 1 1\nvt 0 1\n"
    (tmp_path / "a.obj").write_text(f"mtllib a.mtl\nusemtl m\n{corners}f 1/1 2/2 3/3 4/4\n")
    options = ["--up", "x", "--eye-height", "3", "--at", "64x64", "--json"]
    ran = CliRunner().invoke(cli, ["textures", str(tmp_path / "a.obj"), *options])
    assert [view["x"] for view in json.loads(ran.stdout)["view"]][:4] == pytest.approx([8] * 4)


def test_the_closest_view_decides_and_is_named():
    eyes = [[0, 0, 3], [0, 0, 0], [0, 0, 1]]
    row = rows(gallery().with_path(eyes, [0, 0, -1], fov=90)).loc[0]
    assert (row["needed_mip"], row["view"]) == (3, 1)


def test_the_advice_is_enough_for_every_resolution():
    result = audit(gallery(), viewport=["512x512", VIEWPORT]).sel(texture=0)
    assert result["advised_width_at"].to_series().to_dict() == {"256x256": 128, "512x512": 256}
    assert result["texture_advised_width"] == 256
    assert result["view_resolution"].sel(view=result["texture_view"]) == "512x512"
    assert result["resolution_saved_bytes"].values.tolist() == [SAVED, chain(1024) - chain(256)]


def test_the_default_sampler_keeps_the_mips_that_anisotropy_reads():
    scene = one_square(bc7(1024), 96, uv=(1, 1 / 8))
    assert rows(scene)["needed_mip"][0] == 0
    assert rows(scene, sampler=Sampler())["needed_mip"][0] == 3


def test_tiles_pay_where_a_corner_needs_the_top_mip():
    whole = one_square(bc7(4096), 96)
    corner = rows(with_square(whole, bc7(4096), 96, left=128, uv=128 / 4096)).loc[0]
    # One tile in each of the five standard mips, and the tail.
    assert (corner["top_share"], corner["tiled_bytes"]) == (1 / 256, 6 * 65536)
    assert corner["tiles_pay"]
    assert not rows(whole)["tiles_pay"][0]


@pytest.mark.parametrize(
    ("texture", "size"),
    [
        (Texture(1000, 600, "BC1_UNORM"), (252, 152)),
        (Texture(1000, 600, "R32G32B32_FLOAT"), (250, 150)),
        (bc7(1024, mips=2), (512, 512)),
    ],
)
def test_the_advised_size_is_one_that_direct3d_allows(texture, size):
    row = rows(one_square(texture, 96)).loc[0]
    assert (row["advised_width"], row["advised_height"]) == size


def art(*slots, side=1024):
    scene = one_square(Texture(side, side, "R8G8B8A8_UNORM", name="rock"), 96)
    mesh = replace(scene.meshes[0], uses=tuple(TextureUse(0, slot=slot) for slot in slots))
    return replace(scene, meshes=[mesh], images=(SourceImage(is_source_art=True),))


@pytest.mark.parametrize(
    ("slots", "formats", "expected"),
    [
        (["baseColor"], None, "BC7_UNORM_SRGB"),
        (["normal"], None, "BC5_UNORM"),
        (["occlusion"], None, "BC4_UNORM"),
        (["occlusion", "metallicRoughness"], None, "BC7_UNORM"),
        (["normal"], "bc1", "BC1_UNORM"),
        (["normal"], {"base color": "BC1"}, "BC5_UNORM"),
        (["normal"], {"ro*": "R8G8_UNORM", "normal": "BC1"}, "R8G8_UNORM"),
    ],
)
def test_source_art_is_priced_as_its_slot_would_ship(slots, formats, expected):
    result = audit(art(*slots), formats=formats)
    assert result["texture_format"][0] == expected
    assert f"1 as {expected.partition('_')[0]}" in result.attrs["verdict"]


def test_source_art_ships_at_a_size_that_direct3d_allows():
    assert rows(art("normal", side=1023))["bytes"][0] == chain(1024)
    assert rows(art("normal", side=32768))["width"][0] == 16384


def test_a_format_that_was_given_is_kept():
    with pytest.warns(dx12lab.InputWarning, match="change nothing"):
        row = rows(art("normal").with_textures([bc7(512)]), formats="BC1").loc[0]
    assert (row["format"], row["format_assumed"]) == ("BC7_UNORM", False)


def judged(count):
    scene = gallery()
    return replace(scene, meshes=scene.meshes[:count], textures=scene.textures[:count])


@pytest.mark.parametrize(
    ("scene", "limit", "status"),
    [
        (judged(3), {"max_unused": SAVED}, "passed"),
        (judged(3), {"max_unused": SAVED - 1}, "failed"),
        (judged(4), {"max_unused": SAVED}, "unanswered"),
        (judged(4), {"max_unused": SAVED + chain(2048)}, "passed"),
        (judged(5), {"max_unused": "1 GiB"}, "unanswered"),
        (judged(5), {"max_total": MIB}, "failed"),
        (judged(3), {"max_too_small": 0}, "failed"),
        (judged(4), {"max_too_small": 1}, "unanswered"),
        (
            replace(judged(3), notices=(Notice("Left out.", "skipped", "uses"),)),
            {"max_total": "1 GiB"},
            "unanswered",
        ),
    ],
)
def test_a_limit_never_passes_over_what_was_not_judged(scene, limit, status):
    result = audit(scene, **limit)
    assert (result["rule_status"].item(), result["passed"]) == (status, status == "passed")


@pytest.mark.parametrize(
    "options",
    [
        {"viewport": "huge"},
        {"viewport": []},
        {"formats": {"nromal": "BC5"}},
        {"formats": "NV12"},
        {"formats": 7},
        {"max_unused": "much"},
    ],
)
def test_bad_options_are_refused(options):
    with pytest.raises(InputError):
        audit(gallery(), **options)


def test_a_scene_without_textures_is_refused():
    with pytest.raises(InputError, match="no textures"):
        audit(seen(Scene()))


def test_the_command_prints_writes_and_fails_a_build(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Image.new("RGB", (1024, 1024)).save("=wall.png")
    corners = "v 0 0 -1\nv .75 0 -1\nv .75 .75 -1\nv 0 .75 -1\nvt 0 0\nvt 1 0\nvt 1 1\nvt 0 1\n"
    (tmp_path / "a.obj").write_text(f"mtllib a.mtl\nusemtl m\n{corners}f 1/1 2/2 3/3 4/4\n")
    (tmp_path / "a.mtl").write_text("newmtl m\nmap_Kd =wall.png\n")
    (tmp_path / "c.csv").write_text("x,y,z,target_x,target_y,target_z,fov\n0,0,0,0,0,-1,90\n")

    def run(*more):
        usual = ["textures", "a.obj", "--cameras", "c.csv", "--at", "256x256"]
        return CliRunner().invoke(cli, [*usual, *more])

    ran = run("--json", "-o", "a.csv", "-o", "a.html")
    (row,) = json.loads(ran.stdout)["texture"]
    assert (ran.exit_code, row["saved_bytes"], row["mip_pixels"][3]) == (0, SAVED, 96**2)
    (cells,) = csv.DictReader((tmp_path / "a.csv").read_text("utf-8-sig").splitlines())
    assert (cells["name"], cells["advised_width"]) == ("'=wall", "128")
    assert "As advised: 128" in (tmp_path / "a.html").read_text("utf-8")
    assert run("--max-unused", "1 MiB").exit_code == 1
    assert run("--max-unused", "1 MiB", "--ship-as", "BC1").exit_code == 0
    assert run("-o", "a.csv", "-o", "a.html").exit_code == 0
    (tmp_path / "mine.html").write_text("<p>")
    for output in ("c.csv", "absent/a.html", "mine.html"):
        refused = run("-o", output)
        assert (refused.exit_code, refused.stdout) == (2, "")
    assert dx12lab.load("a.obj").textures[0].format == "R8G8B8A8_UNORM"


@pytest.mark.slow
def test_sponza_agrees_with_an_independent_renderer(shared):
    scene = dx12lab.load(shared / "samples/gltf/sponza_cd.glb").with_textures([bc7(2048)] * 69)
    views = shared / "reference/level/views.csv"
    result = dx12lab.audit_textures(scene, cameras=views, sampler=Sampler())
    key = pd.read_csv(shared / "reference/level/mips_ellipse.csv")
    wanted = np.zeros((12, 69, 12), int)
    wanted[key["view"], key["image"], key["mip"]] = key["pixels"]
    wanted = wanted[:, result["texture_image"]]
    assert np.minimum(wanted.sum(0), result["mip_pixels"]).sum() > 0.995 * wanted.sum()
    finer = wanted.cumsum(2).max(0)
    # The two may differ by a few pixels, on either side of the 10 that are ignored.
    needed = result["texture_needed_mip"].values
    assert ((finer > 2).argmax(1) <= needed).all()
    assert (needed <= (finer > 30).argmax(1)).all()
