"""Real Chromium on a real JupyterLab, as tests, benchmarks and screenshots use them."""

import ast
import contextlib
import itertools
import json
import os
import queue
import secrets
import shutil
import socket
import subprocess
import sys
import time
import urllib.request
from pathlib import Path

import nbformat
import zmq
from jupyter_client import BlockingKernelClient
from playwright.sync_api import sync_playwright

from tests.support import ROOT

# Generous, since a kernel may have to compile first. A test that passes does not wait for it.
TIMEOUT = int(os.environ.get("DX12LAB_TEST_TIMEOUT", "120"))
FIRST_CELL = "jupyterapp.shell.currentWidget.content.widgets[0].model.sharedModel"
_FLAGS = [
    *("--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update"),
]
_HELPERS = """
window.plots = () => [...document.querySelectorAll(".dx12lab-plot")].filter((host) => host.bokeh)
window.audits = () => [...document.querySelectorAll(
    ".dx12lab-view .detail:has(h2), .dx12lab-view .dx12lab-icicle:has(.step)")]
window.model = (name) => plots().flatMap((host) => [...host.bokeh.doc.all_models])
    .findLast((each) => each.name === name)
window.view = (name) => plots().flatMap((host) => [...host.bokeh.views.all_views()])
    .findLast((each) => each.model.name === name)
"""


def find_chromium():
    """DX12LAB_CHROMIUM, or Chromium, Chrome or Edge where they are usually installed."""
    names = [os.environ.get("DX12LAB_CHROMIUM"), "chromium", "chromium-browser", "google-chrome"]
    names += [
        r"C:\Program Files\Google\Chrome\Application\chrome.exe",
        r"C:\Program Files (x86)\Microsoft\Edge\Application\msedge.exe",
        "/Applications/Google Chrome.app/Contents/MacOS/Google Chrome",
    ]
    return next(filter(None, map(shutil.which, filter(None, names))), None)


@contextlib.contextmanager
def chromium():
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=find_chromium(), args=_FLAGS)
        yield browser
        browser.close()


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def wait_until(condition, what, timeout=TIMEOUT):
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        assert time.monotonic() < deadline, f"Timed out waiting for {what}"
        time.sleep(0.05)
    return result


class Server:
    """A `dx12lab` command that serves pages on loopback, with Jupyter's folders under `home`."""

    def __init__(self, home, *arguments, python=sys.executable, warm_up=False):
        self.home, self.port, self.token = Path(home), free_port(), secrets.token_hex(16)
        self.url = f"http://127.0.0.1:{self.port}"
        folders = ("JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR", "IPYTHONDIR")
        environment = os.environ | {name: str(self.home / name.lower()) for name in folders}
        # Cells may import from `tests`, except where an installed package is what is tested.
        kernel_path = {"PYTHONPATH": str(ROOT)} if python == sys.executable else {}
        flags = ["--no-browser", f"--port={self.port}", *([] if warm_up else ["--no-warm-up"])]
        self.log = self.home / "server.log"
        with self.log.open("w") as log:
            self.process = subprocess.Popen(
                [python, "-m", "dx12lab", *arguments, *flags],
                cwd=self.home,
                env=environment | {"JUPYTER_TOKEN": self.token} | kernel_path,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=subprocess.STDOUT,
            )
        wait_until(self._is_up, "the server")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.terminate()
        self.process.wait(TIMEOUT)

    def api(self, path, method="GET"):
        headers = {"Authorization": f"token {self.token}"}
        request = urllib.request.Request(f"{self.url}/api/{path}", headers=headers, method=method)
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with direct.open(request) as response:
            return json.loads(response.read() or "null")

    def _is_up(self):
        assert self.process.poll() is None, self.log.read_text()
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0


class Tab:
    """A browser tab that notes console errors, and blocks and notes requests that leave loopback.

    In JavaScript, `model(name)` and `view(name)` find a Bokeh model of the newest widget.
    """

    def __init__(self, browser, width=1280, height=1400):
        self.context = browser.new_context(viewport={"width": width, "height": height})
        self.context.set_default_timeout(TIMEOUT * 1000)
        self.context.add_init_script(_HELPERS)
        self.problems = []
        self.context.route(
            lambda url: url.startswith("http") and "//127.0.0.1:" not in url, self._block
        )
        self.page = self.context.new_page()
        self.page.on("pageerror", self._note_exception)
        self.page.on("console", self._note_error)

    def js(self, expression):
        return self.page.evaluate(f"() => ({expression})")

    def wait(self, expression):
        """Wait until a JavaScript expression is true."""
        # By default it would ask for an animation frame each time, which costs a whole repaint.
        check = f"() => {{ try {{ return {expression} }} catch {{}} }}"
        self.page.wait_for_function(check, polling=50)

    def wait_for_text(self, text):
        self.page.locator(".dx12lab-view").get_by_text(text).filter(visible=True).last.wait_for()

    def wait_for_plots(self, count=1):
        """Wait until at least `count` plots, audits or icicles are on the page, all drawn."""
        self.wait(
            f"plots().length + audits().length >= {count}"
            " && plots().every((host) => host.dataset.live"
            " && host.bokeh.views.roots.every((root) => root.has_finished()))"
        )

    def column(self, source, name):
        """A column of the ColumnDataSource with that name, as the browser has it."""
        return self.js(f"Array.from(model({source!r}).data[{name!r}])")

    def point(self, plot, x, y):
        """The position on the page of a data point of the figure with that name."""
        self.js(f"view({plot!r}).el.scrollIntoView({{block: 'nearest'}})")
        return self.js(
            f"((plot, box) => [box.x + plot.frame.x_scale.compute({x}),"
            f" box.y + plot.frame.y_scale.compute({y})])"
            f"(view({plot!r}), view({plot!r}).canvas_view.el.getBoundingClientRect())"
        )

    def click(self, plot, x, y):
        self.page.mouse.click(*self.point(plot, x, y))

    def control(self, trait):
        """The control that is bound to a trait of the newest widget."""
        return self.page.locator(f".dx12lab-{trait.replace('_', '-')}:visible").last

    def press(self, trait, key="ArrowRight", times=1):
        """Move a slider with the keyboard."""
        handle = self.control(trait).locator(".noUi-handle").first
        for _ in range(times):
            handle.press(key)

    def choose(self, trait, label):
        self.control(trait).locator("select").select_option(label=label)

    def screenshot(self, path):
        """A picture of the newest outermost widget."""
        self.page.mouse.move(0, 0)
        self.page.wait_for_timeout(500)
        self.page.locator(".dx12lab-view:not(.dx12lab-view *)").last.screenshot(path=path)

    def _block(self, route):
        self.problems.append(f"Outside request: {route.request.url}")
        route.abort()

    def _note_exception(self, error):
        # anywidget says this of a model that is closed early or loads slowly; see bridge.py.
        if "[anywidget] Failed to initialize model" not in str(error):
            self.problems.append(f"{error}\n{error.stack}")

    def _note_error(self, message):
        if message.type == "error":
            self.problems.append(f"Console: {message.text} {message.location.get('url')}")


class Notebook(Tab):
    """A notebook open in JupyterLab. `show` runs a cell; `python` asks its kernel."""

    _numbers = itertools.count()

    def __init__(self, browser, server, name=None, **size):
        super().__init__(browser, **size)
        number = next(self._numbers)
        self.server, self.name = server, name or f"test{number}.ipynb"
        self.path = server.home / "dx12lab-tutorials" / self.name
        if name is None:
            kernel = {"kernelspec": {"name": "python3", "display_name": "Python 3"}}
            empty = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell()], metadata=kernel)
            nbformat.write(empty, self.path)
        self.page.goto(
            f"{server.url}/lab/workspaces/w{number}/tree/{self.name}?token={server.token}"
        )
        self._join_kernel()
        if self.js("!jupyterapp.shell.leftCollapsed"):
            self.command("application:toggle-left-area")

    def switch_to(self, name):
        """Open another notebook in this one's place, which spares loading JupyterLab again."""
        self._kernel.stop_channels()
        self.js("jupyterapp.shell.currentWidget.sessionContext.shutdown()")
        self.js("jupyterapp.shell.currentWidget.dispose()")
        self.name, self.path = name, self.path.with_name(name)
        self.command("docmanager:open", path=name)
        self.wait(f"jupyterapp.shell.currentWidget.context.path === {name!r}")
        self._join_kernel()

    def close(self):
        self._kernel.stop_channels()
        self.context.close()
        self.server.api(f"sessions/{self._session['id']}", "DELETE")

    def command(self, name, **arguments):
        self.js(f"jupyterapp.commands.execute({name!r}, {json.dumps(arguments)}).then(() => 0)")

    def show(self, code, plots=1):
        """Run `code` as the only cell, in place of the one before, and wait for its plots."""
        self.command("notebook:clear-all-cell-outputs")
        self.js(f"{FIRST_CELL}.setSource({json.dumps(code)})")
        self.run_all(plots)

    def run_all(self, plots=1):
        self.command("notebook:run-all-cells")
        errors = self.js(
            "jupyterapp.shell.currentWidget.model.toJSON().cells.flatMap((c) => c.outputs ?? [])"
            ".filter((output) => output.output_type === 'error')"
            ".map((output) => output.traceback.join('\\n'))"
        )
        assert not errors, errors[0]
        self.wait_for_plots(plots)

    def python(self, expression="None", *, run=""):
        """Run the statements `run` in the kernel, and give the value of `expression`."""
        wanted = f"__import__('json').dumps(({expression}), default=lambda each: each.tolist())"
        request = self._kernel.execute(run, user_expressions={"value": wanted}, store_history=False)
        deadline, reply = time.monotonic() + TIMEOUT, {}
        while reply.get("parent_header", {}).get("msg_id") != request:
            assert time.monotonic() < deadline, "The kernel did not answer"
            with contextlib.suppress(queue.Empty):
                reply = self._kernel.get_shell_msg(timeout=1)
        content = reply["content"]
        result = content["user_expressions"]["value"] if content["status"] == "ok" else content
        assert result["status"] == "ok", "\n".join(result.get("traceback", ()))
        return json.loads(ast.literal_eval(result["data"]["text/plain"]))

    def wait_for_python(self, expression):
        return wait_until(lambda: self.python(expression), expression)

    def reload(self, plots=1, save=True):
        if save:
            self.command("docmanager:save")
        self.page.reload()
        self._wait_for_kernel()
        self.wait_for_plots(plots)

    def _join_kernel(self):
        self._wait_for_kernel()
        sessions = self.server.api("sessions")
        self._session = next(each for each in sessions if each["path"] == self.name)
        file = f"jupyter_runtime_dir/kernel-{self._session['kernel']['id']}.json"
        # A context of its own would hang the garbage collector if the notebook were left open.
        self._kernel = BlockingKernelClient(
            connection_file=str(self.server.home / file), context=zmq.Context.instance()
        )
        self._kernel.load_connection_file()
        self._kernel.start_channels(iopub=False, stdin=False, hb=False)

    def _wait_for_kernel(self):
        kernel = "jupyterapp.shell.currentWidget.sessionContext.session.kernel"
        self.wait(f"{kernel}.connectionStatus === 'connected' && {kernel}.status === 'idle'")


def jupyterlab(home, *arguments, **options):
    """`dx12lab lab`, with the application reachable from JavaScript."""
    settings = Path(home, "jupyter_config_dir")
    settings.mkdir(exist_ok=True)
    config = {"LabApp": {"expose_app_in_browser": True}}
    (settings / "jupyter_lab_config.json").write_text(json.dumps(config))
    return Server(home, "lab", *arguments, **options)
