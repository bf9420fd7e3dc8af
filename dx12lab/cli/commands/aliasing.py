import click

from dx12lab.cli.options import Opener, json_option, one_of, reads_files, top_option


@click.command()
@click.argument("file")
@click.option(
    "--model",
    type=one_of("simple", "advanced"),
    default="simple",
    show_default=True,
    help="Direct3D's rules to judge by.",
)
@top_option("Rows")
@json_option
@reads_files
def command(open_file: Opener, file: str, model: str, top: int, as_json: bool) -> None:
    """What shares memory, and whether it does so correctly. Exits with 1 on a hazard."""
    from dx12lab import aliasing
    from dx12lab.reports.aliasing_text import aliasing_json, aliasing_text
    from dx12lab.reports.text import json_text

    result = aliasing(open_file(file), model=model)
    click.echo(
        json_text(aliasing_json(result)) if as_json else aliasing_text(result, most_rows=top)
    )
    if result.sizes["hazard"]:
        raise SystemExit(1)
