import http.client
import re
import socket
import subprocess
import sys

import pytest

from tests.browser.driver import Server, free_port, wait_until
from tests.captures import block, dump_text
from tests.support import MIB

pytestmark = pytest.mark.slow

SOCKET = {
    "Connection": "Upgrade",
    "Upgrade": "websocket",
    "Sec-WebSocket-Version": "13",
    "Sec-WebSocket-Key": "MDEyMzQ1Njc4OWFiY2RlZg==",
}


def printed_link(server):
    return wait_until(lambda: re.search(r"http://\S+", server.log.read_text()), "the link")[0]


def status(server, path, method="GET", **headers):
    """The status, or for a redirection the path that it leads to."""
    connection = http.client.HTTPConnection("127.0.0.1", server.port)
    try:
        connection.request(method, path, headers=headers)
        response = connection.getresponse()
        return response.getheader("Location", "").partition("?")[0] or response.status
    finally:
        connection.close()


def test_only_the_token_and_a_local_host_name_get_in(tab, tmp_path):
    (tmp_path / "voila.json").write_text('{"Voila": {"base_url": "/not/ours/"}}')
    (tmp_path / "jupyter_config_dir").mkdir()
    (tmp_path / "jupyter_config_dir" / "voila.json").write_text('{"Voila": {"token": ""}}')
    with Server(tmp_path, "app") as server:
        assert printed_link(server) == f"{server.url}/?token={server.token}"
        with tab.page.expect_websocket() as opened:
            tab.page.goto(printed_link(server))
        kernel = re.search(r"/api/kernels/[\w-]+", opened.value.url)[0]
        for query in ("", "?token=", "?token=wrong"):
            assert status(server, f"/{query}") == "/login"
            assert status(server, f"{kernel}{query}") == 403
            assert status(server, f"{kernel}/channels{query}", **SOCKET) == 403
            assert status(server, f"/voila/api/shutdown/{kernel[13:]}{query}", "POST") == 403
            assert status(server, f"/voila/files/page.py{query}") == 403
        good = f"?token={server.token}"
        allowed = {
            kernel: 200,
            f"{kernel}/channels": 101,
            "/login": "/",
            "/voila/templates/lab/static/index.css": 200,
        }
        for path, expected in allowed.items():
            headers = SOCKET if expected == 101 else {}
            assert status(server, path + good, Host="localhost", **headers) == expected
            for host in ("foreign.test", "localhost.foreign.test", "127.0.0.1.foreign.test:80"):
                assert status(server, path + good, Host=host, **headers) == 403
        assert status(server, f"/{good}", Host="foreign.test") == 403
        assert status(server, "/login") == 200
        tab.wait_for_text("Or pick an example")
        tab.page.close()


@pytest.mark.skipif(sys.platform == "win32", reason="The stand-in browser is a shell script")
def test_the_browser_is_opened_with_a_new_token_that_is_not_in_its_arguments(
    tab, tmp_path, monkeypatch
):
    (browser := tmp_path / "browser").write_text('#!/bin/sh\necho "$1" > part && mv part opened')
    browser.chmod(0o700)
    monkeypatch.setenv("BROWSER", str(browser))
    monkeypatch.delenv("JUPYTER_TOKEN", raising=False)
    command = [sys.executable, "-m", "dx12lab", "app", f"--port={free_port()}"]
    with subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.DEVNULL) as process:
        try:
            wait_until((tmp_path / "opened").exists, "the browser")
            address = (tmp_path / "opened").read_text().strip()
            assert re.fullmatch(r"file:[^?]*", address)
            tab.page.goto(address)
            tab.wait_for_text("Or pick an example")
            assert re.search(r"token=[0-9a-f]{48}$", tab.page.url)
            tab.page.close()
        finally:
            process.terminate()


@pytest.mark.parametrize("command", ["app", "lab"])
def test_a_port_that_is_taken_is_no_verdict(tmp_path, command):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        arguments = [command, "--no-browser", f"--port={taken.getsockname()[1]}"]
        done = subprocess.run(
            [sys.executable, "-W", "default", "-m", "dx12lab", *arguments],
            cwd=tmp_path,
            capture_output=True,
            text=True,
            check=False,
        )
    assert (done.returncode, "could not start" in done.stderr) == (2, True)
    assert "ServerApp.token" not in done.stderr


def upload(tab, button="Upload", **files):
    with tab.page.expect_file_chooser() as chooser:
        tab.page.get_by_role("button", name=button).click()
    chooser.value.set_files(
        [
            {"name": f"{name}.json", "mimeType": "text/plain", "buffer": text.encode()}
            for name, text in files.items()
        ]
    )


def test_good_and_bad_uploads_examples_and_a_report(tab, tmp_path):
    small, large = (dump_text([block(64 * MIB, (0, n * MIB, "Rock/a"))]) for n in (8, 24))
    with Server(tmp_path, "app") as server:
        tab.page.goto(printed_link(server))
        upload(tab, broken=small[:700])
        tab.wait_for_text("broken.json, line")
        upload(tab, good=small + " " * 11 * MIB)  # more than a web socket takes by default
        tab.wait_for_text("Rock holds the most, 8 MiB")
        tab.page.get_by_role("button", name="Upload (0)").wait_for()  # it has let go of the file
        tab.wait_for_plots()
        tab.page.locator(".dx12lab-error").first.wait_for(state="hidden")
        upload(tab, broken=small[:700])
        tab.wait_for_text("The dump is cut short")
        tab.page.get_by_role("tab", name="Heap map").click()
        tab.wait("model('heap_map_blocks')")
        assert tab.column("heap_map_blocks", "name") == ["Rock/a"]

        tab.page.get_by_role("tab", name="Diff").click()
        upload(tab, "Add a later file", later=large)
        tab.wait_for_text("From good.json to later.json")

        upload(tab, dump10=large, dump9=small)
        tab.wait_for_text("dump10.json")
        tab.page.get_by_role("button", name="See what grew").click()
        tab.wait_for_text("Rock +16 MiB")
        with tab.page.expect_download() as download:
            tab.page.get_by_role("button", name="Save a report").click()
        assert "Rock +16 MiB" in download.value.path().read_text(encoding="utf-8")

        tab.choose("example", "dump")
        tab.wait_for_text("Sewers holds the most")
        tab.wait_for_plots()
        tab.page.close()
