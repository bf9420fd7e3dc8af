"""What every widget shares: its frame, its controls, its errors and its end."""

import functools
import html
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import ipywidgets
import traitlets
from bokeh.models import UIElement

from dx12lab._errors import InputError
from dx12lab.plots.theme import LegendEntry, legend_html
from dx12lab.widgets.bridge import Bridge

# MathJax would otherwise typeset a name that has dollar signs in it.
_PLAIN = "mathjax_ignore tex2jax_ignore"
_ANSWER = "font-size: 1.1em; line-height: 1.45; overflow-wrap: anywhere"
_NOTE = "color: var(--jp-ui-font-color2, #666); line-height: 1.4; overflow-wrap: anywhere"
_ERROR = "border-left: 4px solid #d55e00; padding: 4px 8px; line-height: 1.4"


class Words(ipywidgets.HTML):
    """A paragraph whose `text` stays text, whatever is in it."""

    text = traitlets.Unicode()

    def __init__(self, css: str = _NOTE) -> None:
        self._css = css
        super().__init__(layout={"display": "none"})

    @traitlets.observe("text")
    def _render(self, _: Any) -> None:
        self.value = f'<div class="{_PLAIN}" style="{self._css}">{html.escape(self.text)}</div>'
        self.layout.display = None if self.text else "none"


class View(ipywidgets.VBox):
    """From top to bottom: the answer, any error, the controls, the legend, the plots, a note.

    A subclass calls `super().__init__()`, sets its traits and `figure`, draws once, and calls
    `_assemble`. It then wires traits with `_react` and Bokeh's callbacks with `_guarded`.
    """

    figure: Any

    def __init__(self) -> None:
        super().__init__(layout={"width": "100%", "overflow": "hidden"})
        self.add_class("dx12lab-view")
        self._answer, self._error, self._note = Words(_ANSWER), Words(_ERROR), Words()
        self._error.add_class("dx12lab-error")
        self._legend = ipywidgets.HTML()
        self._bridges: list[Bridge] = []
        self._links: list[Any] = []
        self._depth = 0

    @property
    def verdict(self) -> str:
        """The sentence above the plots."""
        return self._answer.text

    def close(self) -> None:
        """Remove the widget from the page, and free what it holds."""
        if self.comm is None:
            return
        for link in getattr(self, "_links", ()):
            link.unlink()
        parts = [getattr(self, name, None) for name in ("_answer", "_error", "_note", "_legend")]
        close_all([*self.children, *parts, *getattr(self, "_bridges", ())])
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
        shown = [self._host(each) if isinstance(each, UIElement) else each for each in plots]
        rows = [flow(*row) for row in controls if row]
        self.children = [self._answer, self._error, *rows, self._legend, *shown, self._note]

    def _host(self, root: UIElement) -> Bridge:
        self._bridges.append(Bridge(root))
        return self._bridges[-1]

    def _show_legend(self, entries: Iterable[LegendEntry]) -> None:
        self._legend.value = f'<div class="{_PLAIN}">{legend_html(entries)}</div>'

    @contextmanager
    def _updating(self) -> Iterator[None]:
        """Sends all changes at once. An error shows in the widget, which keeps working."""
        with ExitStack() as stack:
            for bridge in self._bridges:
                stack.enter_context(bridge.update())
            if not self._depth:
                self._error.text = ""
            self._depth += 1
            try:
                yield
            except InputError as error:
                self._error.text = str(error)
            except Exception as error:
                self._error.text = f"{type(error).__name__}: {error}"
                raise
            finally:
                self._depth -= 1

    def _react(self, names: str | Sequence[str], *steps: Callable[[], None]) -> None:
        """Take these steps whenever one of these traits changes."""

        def redraw(_: Any) -> None:
            for step in steps:
                step()

        self.observe(self._guarded(redraw), names)

    def _guarded(self, handler: Callable[..., None]) -> Callable[..., None]:
        """`handler` inside `_updating`, for a Bokeh callback or a button."""

        @functools.wraps(handler)  # Bokeh checks the signature
        def guarded(*arguments: Any) -> None:
            with self._updating():
                handler(*arguments)

        return guarded

    def _bind(self, trait: str, control: ipywidgets.Widget, width: str = "auto") -> Any:
        """Make `control` show and set one of the widget's traits."""
        control.add_class(f"dx12lab-{trait.replace('_', '-')}")
        control.layout.width = width
        if control.has_trait("style") and control.style.has_trait("description_width"):
            control.style.description_width = "initial"
        self._links.append(traitlets.link((self, trait), (control, "value")))
        return control

    def _dropdown(
        self,
        trait: str,
        label: str,
        options: Iterable[Any] | Mapping[str, Any],
        most_width: str = "260px",
    ) -> Any:
        """`options` are values, or a mapping from labels to values."""
        listed = list(options.items() if isinstance(options, Mapping) else options)
        control = ipywidgets.Dropdown(options=listed, value=getattr(self, trait), description=label)
        control.layout.max_width = most_width
        return self._bind(trait, control)

    def _slider(self, trait: str, label: str, least: float, most: float, step: float = 1) -> Any:
        is_whole = isinstance(self.traits()[trait], traitlets.Int)
        slider = ipywidgets.IntSlider if is_whole else ipywidgets.FloatSlider
        return self._bind(trait, slider(min=least, max=most, step=step, description=label), "320px")

    def _player(self, trait: str, label: str, last: int, interval: int = 200) -> list[Any]:
        """Play buttons and a long slider. The browser sets the pace, and may skip steps."""
        slider = self._slider(trait, label, 0, last)
        slider.layout.flex = "1 1 320px"
        play = ipywidgets.Play(value=slider.value, max=last, interval=interval, show_repeat=False)
        self._links.append(ipywidgets.jslink((play, "value"), (slider, "value")))
        self._links.append(traitlets.dlink((slider, "max"), (play, "max")))
        return [play, slider]

    def _button(self, label: str, action: Callable[[], None], tooltip: str = "") -> Any:
        button = ipywidgets.Button(description=label, tooltip=tooltip, layout={"width": "auto"})
        button.on_click(self._guarded(lambda _: action()))
        return button


def flow(*widgets: ipywidgets.Widget) -> ipywidgets.HBox:
    """A row that wraps where the page is narrow."""
    layout = {"flex_flow": "row wrap", "align_items": "center", "grid_gap": "0 8px"}
    return ipywidgets.HBox(widgets, layout=layout)


def close_all(widgets: Iterable[Any]) -> None:
    """Close widgets with their children, layouts and styles, which ipywidgets leaves open."""
    for widget in widgets:
        if isinstance(widget, View):
            widget.close()
        elif isinstance(widget, ipywidgets.Widget) and widget.comm is not None:
            parts = [getattr(widget, name, None) for name in ("layout", "style")]
            children = getattr(widget, "children", ())
            widget.close()
            close_all([*children, *parts])
