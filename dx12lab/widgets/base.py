"""What every widget shares: its frame, how it reacts, its errors and its end."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import ipywidgets
from bokeh.events import Tap
from bokeh.models import UIElement

from dx12lab._errors import InputError
from dx12lab.widgets.bridge import Bridge
from dx12lab.widgets.controls import Controlled, flow
from dx12lab.widgets.text import ANSWER, ERROR, NOTE, Legend, Words

Step = Callable[[], None]


class View(Controlled):
    """From top to bottom: the answer, any error, the controls, the legend, the plots, a note.

    A subclass calls `super().__init__()`, sets its traits and `figure`, draws once, and calls
    `_assemble`. It then wires traits with `_react`, and the plots with `_on_tap` and `_on_change`.
    """

    figure: Any

    def __init__(self) -> None:
        super().__init__(layout={"width": "100%", "overflow": "hidden"})
        self.add_class("dx12lab-view")
        self._answer, self._error, self._note = Words(ANSWER), Words(ERROR), Words(NOTE)
        self._error.add_class("dx12lab-error")
        self._legend = Legend()
        self._bridges: list[Bridge] = []
        self._due: dict[Step, None] | None = None  # during an update, what is to end it

    @property
    def verdict(self) -> str:
        """The sentence above the plots."""
        return self._answer.text

    def close(self) -> None:
        """Remove the widget from the page, and free what it holds."""
        if self.comm is None:
            return
        for link in self._links:
            link.unlink()
        parts = [self._answer, self._error, self._note, self._legend, *self._bridges]
        close_all([*self.children, *parts])
        super().close()
        self.layout.close()

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {self.verdict}>"

    def _assemble(
        self,
        controls: Sequence[Sequence[ipywidgets.Widget]],
        *plots: UIElement | ipywidgets.Widget,
    ) -> None:
        """Lay out rows of controls above Bokeh layouts, or any other widgets."""
        shown = [Bridge(each) if isinstance(each, UIElement) else each for each in plots]
        self._bridges = [each for each in shown if isinstance(each, Bridge)]
        rows = [flow(*row) for row in controls if row]
        self.children = [self._answer, self._error, *rows, self._legend, *shown, self._note]
        for bridge in self._bridges[:1]:
            bridge.neighbours = [each.model_id for each in with_parts([self, *self._links])]

    def _set_note(self, *sentences: str | None) -> None:
        self._note.text = " ".join(filter(None, sentences))

    @contextmanager
    def _updating(self) -> Iterator[None]:
        """Sends all changes at once. An error shows in the widget, which keeps working."""
        is_outermost = self._due is None
        with ExitStack() as stack:
            for bridge in self._bridges:
                stack.enter_context(bridge.update())
            if is_outermost:
                self._due, self._error.text = {}, ""
            try:
                yield
                while is_outermost and self._due:
                    self._due.popitem()[0]()
            except InputError as error:
                self._error.text = str(error)
            except Exception as error:
                self._error.text = f"{type(error).__name__}: {error}"
                raise
            finally:
                if is_outermost:
                    self._due = None

    def _lastly(self, step: Step) -> None:
        """Take this step once, at the end of the update."""
        if self._due is None:
            step()
        else:
            self._due[step] = None

    def _guarded(self, handler: Callable[[Any], None]) -> Callable[[Any], None]:
        def guarded(event: Any) -> None:
            with self._updating():
                handler(event)

        return guarded

    def _react(self, names: str | Sequence[str], *steps: Step) -> None:
        """Take these steps whenever one of these traits changes."""

        def redraw(_: Any) -> None:
            for step in steps:
                step()

        self.observe(self._guarded(redraw), names)

    def _on_change(self, properties: Iterable[tuple[Any, str]], step: Step) -> None:
        """Follow properties of Bokeh models. `step` waits, so it never sees half of a new range."""

        def changed(attr: str, old: Any, new: Any) -> None:
            with self._updating():
                self._lastly(step)

        for model, name in properties:
            model.on_change(name, changed)

    def _on_tap(self, figure: Any, handler: Callable[[Any], None]) -> None:
        """`handler` is given clicks that have an `x` and a `y`."""
        guarded = self._guarded(handler)
        figure.on_event(Tap, lambda tap: None if None in (tap.x, tap.y) else guarded(tap))

    def _button(self, label: str, action: Step, tooltip: str = "") -> Any:
        button = ipywidgets.Button(description=label, tooltip=tooltip, layout={"width": "auto"})
        button.on_click(self._guarded(lambda _: action()))
        return button


def ends_of(axis_range: Any) -> list[tuple[Any, str]]:
    """For `_on_change`."""
    return [(axis_range, "start"), (axis_range, "end")]


def with_parts(widgets: Iterable[Any]) -> Iterator[ipywidgets.Widget]:
    """Open widgets, each followed by its children, layout and style."""
    for widget in widgets:
        if isinstance(widget, ipywidgets.Widget) and widget.comm is not None:
            parts = [getattr(widget, name, None) for name in ("layout", "style")]
            yield widget
            yield from with_parts([*getattr(widget, "children", ()), *parts])


def close_all(widgets: Iterable[Any]) -> None:
    """With their parts, which ipywidgets leaves open."""
    for widget in with_parts(widgets):
        widget.close()
