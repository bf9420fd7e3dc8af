import os
from pathlib import Path

import click

import dx12lab
from dx12lab._units import GIB


@click.command()
@click.option(
    "--port", type=click.IntRange(1, 65535), help="By default, 8866 or the next free one."
)
@click.option(
    "--host",
    default="127.0.0.1",
    show_default=True,
    help="The address to listen on. The page has no login: whoever can reach it can use it.",
)
@click.option("--no-browser", is_flag=True, help="Only print the address.")
def command(port: int | None, host: str, no_browser: bool) -> None:
    """Serve a page that opens any supported file, with no notebook."""
    folder = Path(dx12lab.__file__).parent / "app"
    # Voila finds its template on Jupyter's path.
    paths = (os.fspath(folder), os.environ.get("JUPYTER_PATH"))
    os.environ["JUPYTER_PATH"] = os.pathsep.join(filter(None, paths))
    from voila.app import Voila

    settings = {
        "Voila.ip": host,
        "Voila.open_browser": not no_browser,
        "Voila.tornado_settings": {"websocket_max_message_size": GIB},  # an upload is one message
        "VoilaConfiguration.template": "dx12lab",
        # A page that is closed leaves its kernel behind.
        "MappingKernelManager.cull_idle_timeout": 120,
        "MappingKernelManager.cull_interval": 60,
    }
    if port is not None:
        settings |= {"Voila.port": port, "Voila.port_retries": 0}
    options = [f"--{name}={value}" for name, value in settings.items()]
    Voila.launch_instance([os.fspath(folder / "app.ipynb"), *options])
