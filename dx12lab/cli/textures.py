"""The command `textures`."""

from dataclasses import replace

import click

import dx12lab
from dx12lab.cli.options import OUTPUT, SIZE, check_suffix, json_option, one_of, top_option
from dx12lab.io.files import REPORT, check_before_work, check_spared, kind_of
from dx12lab.reports.text import printable

_TABLE = kind_of("texture,name".encode("utf-8-sig"))


@click.command()
@click.argument("model")
@click.option(
    "--at",
    "resolutions",
    metavar="RESOLUTION",
    multiple=True,
    default=["1080p"],
    help="Such as 1440p, 4k or 3440x1440; by default 1080p. May be repeated.",
)
@click.option(
    "--cameras",
    metavar="CSV",
    help='Or "auto", "orbit" or "standing". By default, the file\'s own or else automatic ones.',
)
@click.option(
    "--eye-height",
    type=float,
    help="For standing places, in the file's units. By default 1.7 m, in a unit that is guessed.",
)
@click.option("--up", type=one_of("x", "y", "z"), help="The up axis, if it is not the file's.")
@click.option(
    "--anisotropy",
    type=one_of("1", "2", "4", "8", "16"),
    default="16",
    show_default=True,
    help="The game's highest setting; 1 is trilinear.",
)
@click.option("--bias", default=0.0, help="The game's mip bias, which an upscaler makes negative.")
@click.option(
    "--ship-as",
    "formats",
    metavar="[SLOT=]FORMAT",
    multiple=True,
    help='The format of source art, as in "BC1", "normal=BC7" or "ui_*=R8G8B8A8_UNORM". May be '
    "repeated.",
)
@click.option(
    "--ignore-pixels",
    type=click.IntRange(0),
    default=10,
    show_default=True,
    help="Of a texture in each view, this many may want a finer mip.",
)
@click.option("--max-unused", type=SIZE, help='Of texels that nobody sees, such as "200 MiB".')
@click.option("--max-total", type=SIZE, help="Of all the textures, as they would ship.")
@click.option("--max-too-small", type=click.IntRange(0), help="Textures that may be too small.")
@click.option(
    "-o",
    "--output",
    "outputs",
    type=OUTPUT,
    metavar="HTML|CSV",
    multiple=True,
    help="Also write a page that opens offline, or a table. May be repeated.",
)
@top_option("Textures")
@json_option
def textures(
    model: str,
    resolutions: tuple[str, ...],
    cameras: str | None,
    eye_height: float | None,
    up: str | None,
    anisotropy: str,
    bias: float,
    formats: tuple[str, ...],
    outputs: tuple[str, ...],
    top: int,
    as_json: bool,
    **options: int,
) -> None:
    """Which textures a level needs, and how large.

    MODEL is a file, or a built-in scene such as "interior". It exits with 1 if a limit fails, or
    if something that could not be judged might break one.
    """
    from dx12lab.feedback.simulate import as_scene
    from dx12lab.io.tables.export import write_csv
    from dx12lab.reports.audit_text import audit_json, audit_rows, audit_text
    from dx12lab.reports.json_output import json_text

    for output in outputs:
        check_suffix(output, ".html", ".htm", ".csv")
        for source in filter(None, (model, cameras)):
            check_spared(output, source)
        check_before_work(output, _TABLE if output.lower().endswith(".csv") else REPORT)
    if eye_height is not None and cameras not in (None, "auto", "standing"):
        raise click.UsageError("--eye-height is for standing places, not for these --cameras.")
    kind = "trilinear" if anisotropy == "1" else "anisotropic"
    sampler = dx12lab.Sampler(filter=kind, max_anisotropy=int(anisotropy), bias=bias)
    # A format with no key is for what the others leave, wherever it stands.
    rules = sorted((each.rpartition("=")[::2] for each in formats), key=lambda rule: not rule[0])
    scene = replace(as_scene(model), up=up) if up else model
    if eye_height is not None:
        scene, cameras = as_scene(scene).with_standing_places(eye_height=eye_height), None
    audit = dx12lab.audit_textures(
        scene,
        viewport=resolutions,
        sampler=sampler,
        cameras=cameras,
        formats={key.strip() or "*": name.strip() for key, name in rules},
        **options,
    )
    click.echo(json_text(audit_json(audit)) if as_json else audit_text(audit, most_rows=top))
    for output in outputs:
        if output.lower().endswith(".csv"):
            write_csv(audit_rows(audit), output)
        else:
            dx12lab.report(audit, output)
        click.echo(printable(f"Wrote {output}."), err=True)
    raise SystemExit(0 if audit.get("passed", True) else 1)
