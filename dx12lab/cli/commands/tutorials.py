from pathlib import Path

import click

from dx12lab._units import counted
from dx12lab.cli.course import copy_tutorials
from dx12lab.io.paths import as_path


@click.command()
@click.argument("folder", metavar="DIR", type=click.Path(file_okay=False, path_type=Path))
def command(folder: Path) -> None:
    """Copy the tutorials into DIR. A notebook that is already there is left alone."""
    copied, kept = copy_tutorials(as_path(folder))
    left = f"; left {len(kept)} that were there already" if kept else ""
    click.echo(f"Copied {counted(len(copied), 'notebook')} to {folder}{left}.")
