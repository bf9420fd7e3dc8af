from pathlib import Path

import click

from dx12lab._errors import InputError, warn
from dx12lab.cli.options import Opener, json_option, reads_files

_NETCDF = (".nc", ".nc4", ".netcdf")


@click.command()
@click.argument("file")
@click.argument("output")
@click.option("--table", "name", metavar="NAME", help="The table that an OUTPUT.csv gets.")
@json_option
@reads_files
def command(open_file: Opener, file: str, output: str, name: str | None, as_json: bool) -> None:
    """Write any readable file as netCDF or as CSV tables.

    OUTPUT is a name that ends in .nc; a name that ends in .csv, for one table (by default, the
    placements); or a folder, which gets a CSV file for each table.
    """
    from dx12lab import save, table
    from dx12lab.io.csv_export import write_csv
    from dx12lab.model.tables import table_names
    from dx12lab.reports.addresses import with_hex_addresses
    from dx12lab.reports.text import json_text, printable

    target = Path(output).expanduser()
    suffix = "" if target.is_dir() else target.suffix.lower()
    if suffix not in ("", ".csv", *_NETCDF):
        raise click.UsageError("OUTPUT must end in .nc or .csv, or be a folder.")
    if name and suffix != ".csv":
        raise click.UsageError("--table needs an OUTPUT that ends in .csv.")
    data = open_file(file, None)
    if suffix in _NETCDF:
        written = {target: ""}
        _spare(file, written)
        save(data, target)
    else:
        written = {target / f"{each}.csv": each for each in table_names(data)}
        written = {target: name or "placement"} if suffix else written
        _spare(file, written)
        if not suffix:
            _make_folder(target)
        spelt = with_hex_addresses(data)
        for path, each in written.items():
            write_csv(table(spelt, each), path)
        if grids := [str(key) for key, variable in data.data_vars.items() if variable.ndim > 1]:
            warn(f"Left out what is not a table: {', '.join(grids)}. netCDF keeps everything.")
    paths = [str(path) for path in written]
    click.echo(json_text({"written": paths}) if as_json else "\n".join(map(printable, paths)))


def _spare(source: str, written: dict[Path, str]) -> None:
    if Path(source).expanduser().resolve() in {path.resolve() for path in written}:
        raise InputError(
            "The output would replace it", source=source, remedy="Choose another name."
        )


def _make_folder(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(
            f"The folder cannot be made ({error.strerror})",
            source=str(folder),
            remedy="Choose a place that you may write to.",
        ) from None
