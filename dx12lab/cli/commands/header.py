from importlib.resources import files
from pathlib import Path

import click

from dx12lab.io.paths import as_path

_NAME = "dx12lab_log.h"


@click.command()
@click.argument("path", required=False, type=click.Path(path_type=Path, allow_dash=True))
@click.option("-o", "--output", type=click.Path(path_type=Path), help="The same as PATH.")
def command(path: Path | None, output: Path | None) -> None:
    """Write out dx12lab_log.h, the single-header C++ logger.

    PATH is a file, or a folder to put it in. Without PATH, the header is printed.
    """
    from dx12lab.io.atomic import replacing
    from dx12lab.reports.text import printable

    if path and output:
        raise click.UsageError("Give PATH or --output, not both.")
    header, target = (files("dx12lab") / "include" / _NAME).read_bytes(), path or output
    if target is None or str(target) == "-":
        click.echo(header, nl=False)
        return
    target = as_path(target)
    target = target / _NAME if target.is_dir() else target
    with replacing(target) as temporary:
        temporary.write_bytes(header)
    click.echo(printable(str(target)))
