"""Remakes the manual's pictures in Chromium: `python -m docs.make_screenshots [PAGE ...]`.

A picture that follows a Python block shows that block's widget, or the report that it writes.
"""

import re
import sys
import tempfile
from pathlib import Path
from typing import Any

from PIL import Image

from tests.browser.driver import Notebook, Server, Tab, chromium, jupyterlab

DOCS = Path(__file__).parent
BLOCK = re.compile(r"```python\n(.*?)```(?:\s*!\[[^\]]*\]\((images/[^)]+)\))?", re.DOTALL)


def shrink(path: Path) -> None:
    with Image.open(path) as image:
        small = image.convert("RGB")
    small.save(path, optimize=True)
    print(path.name)


def shoot_page(browser: Any, server: Server, page: Path) -> None:
    blocks = BLOCK.findall(page.read_text(encoding="utf-8"))
    while blocks and not blocks[-1][1]:
        blocks.pop()
    if not blocks:
        return
    notebook = Notebook(browser, server, height=2000)
    for code, picture in blocks:
        written = re.search(r'"(\w+\.html)"', code)
        if picture and not written:
            notebook.show(code)
            notebook.python("globals().get('bench') and bench.actions")  # which come from a thread
            notebook.page.wait_for_timeout(2000)
            notebook.screenshot(DOCS / picture)
        else:
            notebook.python(run=code)
        if picture and written:
            tab = Tab(browser, width=1100, height=1150)
            tab.page.goto((notebook.path.parent / written[1]).as_uri())
            for button in tab.page.locator("#next").all():  # of a report with steps
                button.click()
            tab.page.wait_for_timeout(1000)
            tab.page.screenshot(path=DOCS / picture)
        if picture:
            shrink(DOCS / picture)
    notebook.close()


def shoot_app(browser: Any, home: str) -> None:
    with Server(home, "app") as server:
        tab = Tab(browser, width=1180, height=760)
        tab.page.goto(f"{server.url}/?token={server.token}")
        tab.choose("example", "level_loads")
        tab.page.get_by_role("button", name="Stop a leak").click()
        tab.wait_for_plots(2)
        tab.page.wait_for_timeout(2000)
        tab.page.screenshot(path=DOCS / "images" / "app.png")
    shrink(DOCS / "images" / "app.png")


def main(names: list[str]) -> None:
    pages = [DOCS / f"{name}.md" for name in names] or sorted(DOCS.glob("*.md"))
    with tempfile.TemporaryDirectory() as home, chromium() as browser:
        with jupyterlab(home) as server:
            for page in pages:
                shoot_page(browser, server, page)
        if DOCS / "sharing.md" in pages:
            shoot_app(browser, home)


if __name__ == "__main__":
    main(sys.argv[1:])
