"""The commands that serve a page, or copy the course. Each imports what it needs once it runs."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import click

from dx12lab._units import counted
from dx12lab.cli.options import OUTPUT, Opener, reads_files


def _serves(command: Callable[..., Any]) -> Callable[..., Any]:
    for decorator in (
        reads_files,
        click.option("--no-warm-up", is_flag=True, help="Compile nothing in the background."),
        click.option("--no-browser", is_flag=True, help="Only print the address."),
        click.argument("file", required=False),
    ):
        command = decorator(command)
    return command


def _warming_up(open_file: Opener, file: str | None, is_off: bool) -> AbstractContextManager[None]:
    """`file` is read once here, so that a bad one is refused before any page opens."""
    from dx12lab.jupyter.warm_up import in_the_background
    from dx12lab.model.validation import kind_of

    if file == "-":
        raise click.UsageError("A page needs a file that it can open again.")
    kind = kind_of(open_file(file, "any")) if file else ""
    return nullcontext() if is_off else in_the_background(kind)


@click.command()
@click.option(
    "--dir",
    "directory",
    type=OUTPUT,
    default="dx12lab-tutorials",
    show_default=True,
    help="Where the notebooks are kept. None there is ever overwritten.",
)
@click.option(
    "--port", type=click.IntRange(0, 65535), help="By default, 8888 or the next free one."
)
@_serves
def lab(
    open_file: Opener,
    file: str | None,
    directory: str,
    port: int | None,
    no_browser: bool,
    no_warm_up: bool,
) -> None:
    """Start JupyterLab on the tutorials, or on a notebook with FILE in the workbench."""
    from dx12lab.jupyter.lab import serve

    with _warming_up(open_file, file, no_warm_up):
        serve(directory, file, open_file.options, port, open_browser=not no_browser)


@click.command()
@click.option(
    "--port", type=click.IntRange(1, 65535), help="By default, 8866 or the next free one."
)
@click.option(
    "--host",
    default="127.0.0.1",
    show_default=True,
    help="The address to listen on. The token and uploads travel unencrypted.",
)
@click.option(
    "--watch", metavar="PATH", help="Show this event log, or folder of dumps, as it grows."
)
@_serves
def app(
    open_file: Opener,
    file: str | None,
    port: int | None,
    host: str,
    watch: str | None,
    no_browser: bool,
    no_warm_up: bool,
) -> None:
    """Serve the workbench with no notebook, on FILE or on any file that is uploaded."""
    from dx12lab.io.files import as_path, is_folder
    from dx12lab.jupyter.app import serve

    if file and watch:
        raise click.UsageError("Choose one of FILE and --watch.")
    watched = None if watch is None else as_path(watch)
    if watched and not is_folder(watched.parent):
        raise click.BadParameter(f"There is no folder {watched.parent}", param_hint="--watch")
    # A live view needs no kernel, and the game beside it needs the processor.
    with _warming_up(open_file, file, no_warm_up or bool(watch)):
        serve(
            host,
            port,
            open_browser=not no_browser,
            watch=watched,
            file=as_path(file) if file else None,
            options=open_file.options,
        )


@click.command()
@click.argument("folder", metavar="DIR", type=OUTPUT)
def tutorials(folder: str) -> None:
    """Copy the tutorials into DIR. A notebook that is already there is left alone."""
    from dx12lab.io.files import as_path
    from dx12lab.jupyter.lab import copy_tutorials

    copied, kept = copy_tutorials(as_path(folder))
    left = f"; left {len(kept)} that were there already" if kept else ""
    click.echo(f"Copied {counted(len(copied), 'notebook')} to {as_path(folder).absolute()}{left}.")
