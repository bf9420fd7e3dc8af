"""The parts of a workbench: its cards of next actions, its tabs and a button that uploads."""

import io
import re
import threading
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import ipywidgets

from dx12lab._errors import warnings_into
from dx12lab.io.folder import natural_order
from dx12lab.widgets.bridge import Scripted, script
from dx12lab.widgets.controls import Paragraph, set_visible
from dx12lab.widgets.waiting import Waiting
from dx12lab.widgets.workbench.actions import FAULT, LOOK, Action, Search, quick_actions, searches
from dx12lab.widgets.workbench.subject import Subject

_HERE = Path(__file__).parent
_MOST_ACTIONS = 4
_MOST_TABS = 12
_UNBROKEN = re.compile(r" (?=[KMG]iB|›)")
_FIRST_SENTENCE = re.compile(r"(?<=>)[^<]*?\.(?= |<)")


class Actions(ipywidgets.Box):
    """Cards, the most pressing first. A thread looks for more while the tabs are in use."""

    def __init__(self, take: Callable[[Action], None]) -> None:
        self._quick: list[Action] = []
        self._found: list[Action] = []
        self._shown: list[Action] = []
        self._thread: threading.Thread | None = None
        self._drawing = threading.Lock()
        self._cards = [self._card(at, take) for at in range(_MOST_ACTIONS)]
        #: For the workbench to place where its coming and going moves nothing.
        self.waiting = Waiting()
        super().__init__(self._cards)
        self.add_class("dx12lab-actions")

    def begin(self, subject: Subject) -> None:
        self._quick = quick_actions(subject)
        self._draw()

    def search(self, subject: Subject, tabs: list[str]) -> None:
        """Start the long analyses, once."""
        if self._thread is None:
            jobs = searches(subject, tabs)
            self._thread = threading.Thread(target=self._search, args=[jobs], daemon=True)
            self._thread.start()

    def wait(self) -> list[Action]:
        if self._thread:
            self._thread.join()
        return self._shown

    def _card(self, at: int, take: Callable[[Action], None]) -> Any:
        button = ipywidgets.Button()
        button.on_click(lambda _: take(self._shown[at]))
        card = ipywidgets.VBox([button, Paragraph("font-size: 12px")], layout={"display": "none"})
        return card.add_class("dx12lab-action")

    def _search(self, jobs: list[Search]) -> None:
        for doing, tab, job in jobs:
            try:
                # A warning would land under whichever cell ran last. The tab has the notices.
                with self.waiting.during(doing), warnings_into([]):
                    self._found += list(job())
            except Exception as error:  # or the lack of a card would read as nothing to fix
                self._found.append(Action(FAULT, f"{doing} failed", str(error), tab, {}))
            if self.comm is None:
                return
            self._draw()

    def _draw(self) -> None:
        with self._drawing:
            ranked = sorted([*self._found, *self._quick], key=lambda each: each.rank)
            # What is only worth a look fills a short row, and crowds out no finding.
            self._shown = [
                each for at, each in enumerate(ranked[:_MOST_ACTIONS]) if each.rank < LOOK or at < 3
            ]
            for at, card in enumerate(self._cards):
                set_visible(card, at < len(self._shown))
            for action, card in zip(self._shown, self._cards, strict=False):
                button, words = card.children
                button.description, words.text = (
                    _UNBROKEN.sub("\xa0", f"{action.title} ›"),
                    action.text,
                )
                button.tooltip = f"Show it in {action.tab}"
                (card.add_class if action.rank == FAULT else card.remove_class)("dx12lab-fault")


class Tabs(ipywidgets.Tab):
    """A page for each title, which is empty until it is filled. Those that do not fit are pale."""

    CSS = "".join(
        f".dx12lab-unfit-{at} > .lm-TabBar .lm-TabBar-tab:nth-child({at + 1}) {{ opacity: 0.5 }}\n"
        for at in range(_MOST_TABS)
    )

    def __init__(self) -> None:
        self._pages: dict[str, Any] = {}
        super().__init__()
        self.add_class("dx12lab-tabs")

    @property
    def title(self) -> str:
        return self.titles[self.selected_index or 0]

    @title.setter
    def title(self, title: str) -> None:
        self.selected_index = self.titles.index(title)

    def offer(self, fits: Mapping[str, bool]) -> None:
        self._pages |= {title: ipywidgets.VBox() for title in fits if title not in self._pages}
        with self.hold_sync():
            self.children, self.titles = [self._pages[title] for title in fits], list(fits)
            for at, is_fit in enumerate(fits.values()):
                (self.remove_class if is_fit else self.add_class)(f"dx12lab-unfit-{at}")

    def is_empty(self, title: str) -> bool:
        return not self._pages[title].children

    def fill(self, title: str, widgets: list[Any]) -> tuple[Any, ...]:
        """Returns what was on the page."""
        page = self._pages[title]
        before, page.children = page.children, widgets
        return before


def embolden(verdict: Paragraph) -> None:
    """Its first sentence, which is the answer."""
    if "<b>" not in verdict.value:
        verdict.value = _FIRST_SENTENCE.sub(r"<b>\g<0></b>", verdict.value, count=1)


class Browser(Scripted):
    """Takes no room. It calls `shown` whenever it appears on a page, and brings the styles."""

    _esm = script("release.js") + (_HERE / "workbench.js").read_text(encoding="utf-8")
    _css = (_HERE / "workbench.css").read_text(encoding="utf-8") + Tabs.CSS

    def __init__(self, shown: Callable[[Any], None]) -> None:
        super().__init__(layout={"display": "none"})
        self.on_msg(lambda _, message, __: shown(message))

    def save(self, name: str, page: bytes) -> None:
        """As a download."""
        self.send({"name": name}, [page])


class Upload(ipywidgets.FileUpload):
    """`receive` is given what `load` takes: one open file, or several in natural order."""

    def __init__(self, label: str, receive: Callable[[Any], None]) -> None:
        super().__init__(description=label, multiple=True, layout={"width": "auto"})
        self._receive = receive
        self.observe(self._uploaded, "value")

    def _uploaded(self, change: Any) -> None:
        files = []
        for upload in sorted(change.new, key=lambda each: natural_order(Path(each.name))):
            files.append(io.BytesIO(upload.content))
            files[-1].name = upload.name
        if files:
            try:
                self._receive(files[0] if len(files) == 1 else files)
            finally:
                self.value = ()  # it lets go of the bytes, and takes the same file again
