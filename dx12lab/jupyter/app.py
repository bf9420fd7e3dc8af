"""Voila, behind a token and a check of the Host header, as JupyterLab is."""

import html
import ipaddress
import json
import logging
import os
import secrets
import socket
import threading
import webbrowser
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

from jupyter_core.paths import jupyter_config_path
from tornado.ioloop import IOLoop
from tornado.routing import HostMatches, Rule
from tornado.web import ErrorHandler
from voila.app import Voila

from dx12lab._errors import InputError
from dx12lab._units import GIB

_HERE = Path(__file__).parent
_FOREIGN_HOST = r"(?!(localhost|127(\.\d+){3}|\[::1\])$).*"


class Server(Voila):
    @property
    def display_url(self) -> str:
        """Voila would print dots for a token that it did not make."""
        host = socket.gethostname() if self.ip in ("", "0.0.0.0", "::") else self.ip
        host = f"[{host}]" if ":" in host else host
        return f"http://{host}:{self.port}{self.base_url}?{urlencode({'token': self.token})}"

    def listen(self) -> None:
        # Their notes and warnings are about their own defaults, and would bury the link.
        logging.getLogger("tornado").setLevel(logging.ERROR)
        IOLoop.current().add_callback(
            lambda: print(
                f"The app is at\n\n    {self.display_url}\n\nCtrl+C stops it.", flush=True
            )
        )
        super().listen()

    def init_handlers(self) -> list[Any]:
        # Jupyter's check does not reach Voila's handlers of static files.
        refusal = Rule(HostMatches(_FOREIGN_HOST), ErrorHandler, {"status_code": 403})
        handlers = super().init_handlers()
        return handlers if self.app.settings["allow_remote_access"] else [refusal, *handlers]

    def launch_browser(self) -> None:
        """Through a file in a private folder, as other accounts can read a browser's arguments."""
        page = Path(self.connection_dir, "open.html")
        link = html.escape(self.display_url)
        page.write_text(
            f'<meta http-equiv="refresh" content="0;url={link}"><a href="{link}">dx12lab</a>',
            encoding="utf-8",
        )
        threading.Thread(target=webbrowser.open_new_tab, args=[page.as_uri()], daemon=True).start()

    def exit(self, exit_status: Any = 0) -> None:
        raise InputError("The app could not start", remedy="Choose another --port.")


def serve(
    host: str,
    port: int | None,
    *,
    open_browser: bool,
    watch: Path | None = None,
    file: Path | None = None,
    options: dict[str, Any] | None = None,
) -> None:
    """The page that opens files, starting with `file`, or the live view of what `watch` names."""
    # These are for the notebook's kernel.
    if watch:
        os.environ["DX12LAB_WATCH"] = os.fspath(watch.absolute())
    if file:
        wanted = {key: value for key, value in (options or {}).items() if value}
        os.environ["DX12LAB_OPEN"] = json.dumps({"file": str(file.absolute()), "options": wanted})
    notebook = _HERE / ("watch.ipynb" if watch else "app.ipynb")
    # Voila finds its template on Jupyter's path.
    paths = (os.fspath(_HERE), os.environ.get("JUPYTER_PATH"))
    os.environ["JUPYTER_PATH"] = os.pathsep.join(filter(None, paths))
    settings = {
        "Voila.ip": host,
        "Application.log_level": "ERROR",
        "Voila.open_browser": open_browser,
        # Given here, it wins over a configuration file that turns tokens off.
        "Voila.token": os.environ.get("JUPYTER_TOKEN") or secrets.token_hex(24),
        "PasswordIdentityProvider.allow_password_change": False,
        "Voila.tornado_settings": {
            "allow_remote_access": not _is_loopback(host),
            "websocket_max_message_size": GIB,  # an upload is one message
        },
        "VoilaConfiguration.template": "dx12lab",
        "VoilaConfiguration.file_denylist": ".*",  # files would be served without the token
        # Or any account on the machine could listen to what a kernel shows.
        "MappingKernelManager.transport_encryption": "auto",
        # A page that is closed leaves its kernel behind.
        "MappingKernelManager.cull_idle_timeout": 120,
        "MappingKernelManager.cull_interval": 60,
    }
    if port is not None:
        settings |= {"Voila.port": port, "Voila.port_retries": 0}
    flags = [f"--{name}={value}" for name, value in settings.items()]
    # Voila would also run a voila.py that lay in the current folder.
    Server.launch_instance([os.fspath(notebook), *flags], config_file_paths=jupyter_config_path())


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"
