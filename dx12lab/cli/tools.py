"""The commands that write a file. Each imports what it needs once it runs."""

from importlib.resources import files
from typing import Any

import click
from click.core import ParameterSource

import dx12lab
from dx12lab.cli.options import (
    OUTPUT,
    STRATEGY,
    Opener,
    at_option,
    grouping_options,
    json_option,
    output_option,
    reads_files,
)
from dx12lab.reports.text import printable

_HEADER = "dx12lab_log.h"


@click.command()
@click.argument("file")
@output_option("HTML", "The file to write.", required=True)
@click.option(
    "--mask-names", is_flag=True, help="Replace every name with a number; omit call stacks."
)
@click.option("--baseline", metavar="FILE", help="Report what changed since this file.")
@click.option(
    "--defrag", "strategy", type=STRATEGY, help="Report a defragmentation with this strategy."
)
@at_option
@grouping_options
@reads_files
def report(
    open_file: Opener,
    file: str,
    output: str,
    mask_names: bool,
    baseline: str | None,
    strategy: str | None,
    at: int | str,
    grouping: dict[str, Any],
) -> None:
    """Write one HTML file that opens offline, for people with no Python.

    FILE is a capture, or a saved result of diff, defragment or stream.
    """
    from dx12lab.defrag.defragment import starting_state
    from dx12lab.heaps.diff.diff import diff_moments
    from dx12lab.heaps.owners import Grouping

    if baseline is not None and strategy:
        raise click.UsageError("Choose one of --baseline and --defrag.")
    is_made_here = baseline is not None or strategy
    data = open_file(file) if is_made_here else open_file(file, "capture", "diff", "run")
    if baseline is not None:
        given_by = click.get_current_context().get_parameter_source("at")
        moments = (None, None if given_by == ParameterSource.DEFAULT else at)
        data = diff_moments(
            open_file(baseline, is_baseline=True), data, moments, grouping=Grouping(**grouping)
        )
    elif strategy:
        data = dx12lab.defragment(starting_state(data, at), strategy=strategy)
    dx12lab.report(data, output, mask_names=mask_names, at=at, **grouping)
    click.echo(printable(output))


@click.command()
@click.argument("file")
@output_option("OUTPUT", "The file or folder to write.", required=True)
@click.option("--table", "name", metavar="NAME", help="The table that an OUTPUT.csv gets.")
@json_option
@reads_files
def convert(open_file: Opener, file: str, output: str, name: str | None, as_json: bool) -> None:
    """Write any readable file as netCDF or as CSV tables.

    OUTPUT is a name that ends in .nc; a name that ends in .csv, for a placement CSV or one
    --table; or a folder, which gets a CSV file for each table.
    """
    from dx12lab.io.convert import write_as
    from dx12lab.reports.json_output import json_text

    paths = [str(path) for path in write_as(open_file(file, "Dataset"), output, name, source=file)]
    click.echo(json_text({"written": paths}) if as_json else "\n".join(map(printable, paths)))


@click.command()
@click.argument("path", required=False, type=OUTPUT)
def header(path: str | None) -> None:
    """Write out dx12lab_log.h, the single-header C++ logger.

    PATH is a file, or a folder to put it in. Without PATH, the header is printed.
    """
    from dx12lab.io.files import as_path, make_folder, names_a_folder, replacing

    content = (files("dx12lab") / "include" / _HEADER).read_bytes()
    if path is None:
        click.echo(content, nl=False)
        return
    target = as_path(path)
    if names_a_folder(path):
        make_folder(target)
        target /= _HEADER
    with replacing(target) as draft:
        draft.write_bytes(content)
    click.echo(printable(str(target)))
