"""JupyterLab on a copy of the course, or on a notebook that shows a file."""

import hashlib
import os
import re
import secrets
from pathlib import Path
from typing import Any

import nbformat

from dx12lab._errors import InputError
from dx12lab._units import GIB
from dx12lab.examples import bundled
from dx12lab.io.files import as_path, make_folder, replacing

FIRST_NOTEBOOK = "01_where_did_my_memory_go.ipynb"
_KERNEL = {"name": "python3", "display_name": "Python 3", "language": "python"}
_VARIABLE = "bench"
_NEWS = "@jupyterlab/apputils-extension:announcements"


def copy_tutorials(folder: Path) -> tuple[list[str], list[str]]:
    """The notebooks that were copied, and those that were there already and are left alone."""
    make_folder(folder)
    copied: list[str] = []
    kept: list[str] = []
    for notebook in sorted(bundled("notebooks").glob("*.ipynb")):
        is_new = _write_once(folder / notebook.name, notebook.read_bytes())
        (copied if is_new else kept).append(notebook.name)
    return copied, kept


def serve(
    directory: str,
    file: str | None,
    options: dict[str, Any],
    port: int | None,
    *,
    open_browser: bool,
) -> None:
    """Open a notebook that loads `file` with `options`; with no file, the first of the course."""
    from jupyterlab.labapp import LabApp

    folder = as_path(directory).resolve()
    copy_tutorials(folder)
    code = _code_for(file, options) if file else ""
    notebook = _notebook_for(Path(file), folder, code) if file else FIRST_NOTEBOOK
    settings = {
        "ServerApp.ip": "127.0.0.1",
        "ServerApp.root_dir": folder,
        "ServerApp.allow_root": True,  # as in a container
        "Application.log_level": "ERROR",  # its warnings are about its own defaults
        # Or any account on the machine could listen to what a kernel shows.
        "MappingKernelManager.transport_encryption": "auto",
        "ServerApp.answer_yes": True,
        "ServerApp.tornado_settings": {"websocket_max_message_size": GIB},  # for an upload
        "LabApp.default_url": f"/lab/tree/{notebook}",
        "LabApp.extra_labextensions_path": Path(__file__).with_name("labextensions"),
        "LabApp.open_browser": open_browser,
        # JupyterLab would otherwise ask the internet for news, updates and extensions.
        "LabApp.news_url": None,
        "LabApp.check_for_updates_class": "jupyterlab.NeverCheckForUpdate",
        "LabApp.extension_manager": "readonly",
        # Given here, it wins over a configuration file that turns tokens off.
        "IdentityProvider.token": os.environ.get("JUPYTER_TOKEN") or secrets.token_hex(24),
    }
    if port is not None:
        settings |= {"ServerApp.port": port, "ServerApp.port_retries": 0}
    # JupyterLab has no setting that runs a cell, so an extension runs the one that shows the file.
    shown = {"notebook": notebook, "code": code, "variable": _VARIABLE} if file else None

    def page_config(_: Any, page: dict[str, Any]) -> dict[str, Any]:
        # A question about the news feed would cover the first plot.
        disabled = [*page.get("disabledExtensions", ()), _NEWS]
        return page | {"disabledExtensions": disabled, "dx12lab": shown}

    try:
        server = LabApp.initialize_server([f"--{key}={value}" for key, value in settings.items()])
        server.web_app.settings["page_config_hook"] = page_config
        link = f"{server.connection_url}lab/tree/{notebook}?token={server.identity_provider.token}"
        news = f"JupyterLab is at\n\n    {link}\n\nNotebooks are in {folder}. Ctrl+C stops it."
        server.io_loop.add_callback(print, news, flush=True)
        server.start()
    except SystemExit:  # whose status of 1 would read as a verdict
        raise InputError("JupyterLab could not start", remedy="Its reason is above.") from None


def _code_for(file: str, options: dict[str, Any]) -> str:
    keywords = "".join(f", {key}={value!r}" for key, value in options.items() if value)
    path = os.fspath(as_path(file).resolve())
    load = f"data = dx12lab.load({path!r}{keywords})"
    return f"import dx12lab\n\n{load}\n{_VARIABLE} = dx12lab.Workbench(data)\n{_VARIABLE}"


def _notebook_for(file: Path, folder: Path, code: str) -> str:
    """The name of a notebook that starts with `code`. One made earlier is used again."""
    reading = f"{_VARIABLE}.selection  # the ids of what is selected above"
    cells = [nbformat.v4.new_code_cell(cell) for cell in (code, reading)]
    notebook = nbformat.v4.new_notebook(cells=cells, metadata={"kernelspec": _KERNEL})
    # Files of one name in different folders must not share a notebook.
    digest = hashlib.sha256(ascii(code).encode()).hexdigest()[:6]
    stem = re.sub(r"[^A-Za-z0-9_-]+", "_", file.stem)[:40].strip("_") or "file"
    name = f"{stem}-{digest}.ipynb"
    _write_once(folder / name, nbformat.writes(notebook).encode())
    return name


def _write_once(path: Path, content: bytes) -> bool:
    if os.path.lexists(path):
        return False
    with replacing(path) as draft:
        draft.write_bytes(content)
    return True
