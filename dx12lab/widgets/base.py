"""What every widget shares: its frame, how it reacts, its errors and its end."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import replace
from typing import Any

import ipywidgets
import traitlets
from bokeh.events import Tap
from bokeh.models import UIElement

from dx12lab._errors import InputError
from dx12lab.model.sampler import FILTERS, MAX_ANISOTROPY, MAX_BIAS, MIN_BIAS, Sampler
from dx12lab.widgets.bridge import Bridge, Scripted
from dx12lab.widgets.controls import (
    ERROR,
    NOTE,
    STACK,
    VERDICT,
    Legend,
    Paragraph,
    ValueSlider,
    flow,
    set_visible,
    styled,
)
from dx12lab.widgets.player import Player
from dx12lab.widgets.size_box import SizeBox
from dx12lab.widgets.waiting import Waiting

Step = Callable[[], None]
SAMPLER = ("filter", "max_anisotropy", "bias")
_OUTDATED = (
    "<style>.dx12lab-outdated ~ * { opacity: 0.25; filter: grayscale(1) }</style>"
    "<b>What follows is out of date, until the error above is mended.</b>"
)


class View(ipywidgets.VBox):
    """From top to bottom: the verdict, any error, the controls, the legend, the plots, a note.

    A subclass checks its arguments, makes its plots and passes its traits to this constructor,
    which calls the methods that it overrides: `_controls`, `_show`, `_body` and `_connect`.

    Steps that fail after a change of a trait are taken again after each later one. Until they
    succeed, their error stays, there is no verdict, and all below the controls is greyed out.
    """

    figure: Any

    def __init__(self, **traits: Any) -> None:
        self._verdict, self._error, self._note = map(Paragraph, (VERDICT, ERROR, NOTE))
        self._legend, self._stack, self._waiting = Legend(), Paragraph(STACK), Waiting()
        self._links: list[Any] = []
        self._bridges: list[Bridge] = []
        self._deferred: dict[Step, None] | None = None  # None between updates
        self._failed: dict[tuple[Step, ...], str] = {}
        self._to_retry: list[tuple[Step, ...]] | None = None  # None until a trait has changed
        self._is_outdated = False
        self._curtain = ipywidgets.HTML(_OUTDATED, layout={"display": "none"})
        super().__init__(layout={"width": "100%", "overflow": "hidden"}, **traits)
        self.add_class("dx12lab-view")
        self._error.add_class("dx12lab-error")
        rows = [flow(*row) for row in self._controls() if row]
        self._show()  # before there is a bridge, which keeps the first picture
        body = [Bridge(each) if isinstance(each, UIElement) else each for each in self._body()]
        self._bridges = [each for each in body if isinstance(each, Bridge)]
        top = [self._verdict, self._error, *rows, self._waiting, self._curtain, self._legend]
        self.children = [*top, *body, self._note]
        if scripted := next((each for each in body if isinstance(each, Scripted)), None):
            self._list_parts(scripted)
        self._connect()

    @property
    def verdict(self) -> str:
        """The sentence above the plots; empty while a setting has an error."""
        return "" if self._is_outdated else self._verdict.text

    @property
    def note(self) -> str:
        """The text below the plots, with any notices that the verdict leaves out."""
        return "" if self._is_outdated else self._note.text

    @property
    def error(self) -> str:
        """Why a setting, or the last click, could not be followed; empty if all is well."""
        return self._error.text

    def close(self) -> None:
        """Remove the widget from the page, and free what it holds."""
        if self.comm is None:
            return
        for link in self._links:
            link.unlink()
        close_all([*self.children, self._stack])
        super().close()
        self.layout.close()

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {self.verdict or self.error}>"

    def _controls(self) -> list[list[Any]]:
        """Rows of controls."""
        raise NotImplementedError

    def _show(self) -> None:
        """Draw everything from the traits."""
        raise NotImplementedError

    def _body(self) -> list[Any]:
        """The Bokeh layouts, or other widgets, below the controls."""
        return [self.figure]

    def _connect(self) -> None:
        """Say what follows a change, with `_on_traits`, `_on_plot_change` and `_on_tap`."""
        raise NotImplementedError

    def _list_parts(self, scripted: Scripted) -> None:
        """For the browser to let go of when they close. Call it again after adding a part."""
        scripted.neighbours = [each.model_id for each in with_parts([self, *self._links])]

    def _set_verdict(self, text: str) -> None:
        self._verdict.text = text

    def _show_stack(self, stacks: Iterable[str]) -> None:
        """In `_stack`, which a subclass puts in its body: those of the selected resources."""
        first, *others = dict.fromkeys(stacks) or [""]
        title = "The first selected resource was created by:" if others else "Created by:"
        self._stack.text = f"{title}\n{first}" if first else ""

    def _set_note(self, *sentences: str | None) -> None:
        self._note.text = " ".join(filter(None, sentences))

    def _working(self, doing: str) -> AbstractContextManager[None]:
        """Around a step that may be long: the widget says what it is doing."""
        return self._waiting.during(doing)

    def _require_current(self) -> None:
        """For a property that gives a result, which would be that of earlier settings."""
        if self._is_outdated:
            raise InputError(self.error)

    @contextmanager
    def _updating(self, *, is_news: bool = True) -> Iterator[None]:
        """Sends all changes at once. An error shows in the widget, which keeps working.

        The error of a click lasts until the next update that `is_news`, or changes a trait.
        """
        if self._deferred is not None:
            yield
            return
        with ExitStack() as stack:
            stack.enter_context(self._working("Working"))
            for bridge in self._bridges:
                stack.enter_context(bridge.update())
            passing = "" if self._is_outdated or is_news else self.error
            self._deferred, self._to_retry, self._is_outdated = {}, None, False
            try:
                yield
                self._catch_up()
                passing = passing if self._to_retry is None else ""
            except Exception as error:
                passing = _in_words(error)
                if not isinstance(error, InputError):
                    raise
            finally:
                self._deferred = None
                self._show_errors(passing)

    def _catch_up(self) -> None:
        """Take the deferred steps, and those that failed under other settings."""
        while self._deferred or self._to_retry:
            if self._deferred and self._to_retry is None:
                self._deferred.popitem()[0]()
            elif self._deferred:
                self._attempt((self._deferred.popitem()[0],))
            elif self._to_retry:
                self._attempt(self._to_retry[0])

    def _attempt(self, steps: tuple[Step, ...]) -> None:
        """Take the steps that follow from a setting, or note why they cannot be taken."""
        waiting = self._failed if self._to_retry is None else self._to_retry
        self._to_retry = [each for each in waiting if each != steps]
        self._failed.pop(steps, None)
        try:
            for step in steps:
                step()
        except Exception as error:
            self._failed[steps] = _in_words(error)
            if not isinstance(error, InputError):
                raise

    def _show_errors(self, passing: str) -> None:
        self._is_outdated = outdated = bool(self._failed)
        self._error.text = " ".join(filter(None, dict.fromkeys([*self._failed.values(), passing])))
        if self.comm is not None:
            self._verdict.layout.visibility = "hidden" if outdated else None
            self._curtain._dom_classes = ("dx12lab-outdated",) * outdated
            set_visible(self._curtain, outdated)

    def _defer(self, step: Step) -> None:
        """Take this step once, at the end of the update."""
        if self._deferred is None:
            step()
        else:
            self._deferred[step] = None

    def _guarded(self, handler: Callable[[Any], None]) -> Callable[[Any], None]:
        def guarded(event: Any) -> None:
            with self._updating():
                handler(event)

        return guarded

    def _on_traits(self, names: str | Sequence[str], *steps: Step) -> None:
        """Take these steps whenever one of these traits changes."""
        self.observe(self._guarded(lambda _: self._attempt(steps)), names)

    def _on_plot_change(self, properties: Iterable[tuple[Any, str]], step: Step) -> None:
        """Follow properties of Bokeh models. `step` waits, so it never sees half of a new range."""

        def changed(attr: str, old: Any, new: Any) -> None:
            with self._updating(is_news=False):
                self._defer(step)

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

    def _bind(
        self, trait: str, control: Any, width: str = "auto", *, to: str = "value", via: Any = None
    ) -> Any:
        """Tie a control to a trait. `via` is a pair of conversions: to the control, and back."""
        self._links.append(traitlets.link((self, trait), (control, to), via))
        return styled(control, trait, width)

    def _dropdown(
        self,
        trait: str,
        label: str,
        options: Iterable[Any] | Mapping[str, Any],
        most_width: str = "260px",
    ) -> Any:
        """`options` are values, pairs of a label and a value, or a mapping of such pairs."""
        listed = list(options.items() if isinstance(options, Mapping) else options)
        control = ipywidgets.Dropdown(options=listed, value=getattr(self, trait), description=label)
        control.layout.max_width = most_width
        return self._bind(trait, control)

    def _checkbox(self, trait: str, label: str) -> Any:
        return self._bind(trait, ipywidgets.Checkbox(description=label, indent=False))

    def _size_box(self, trait: str, label: str, placeholder: str) -> Any:
        width = f"{110 + 6 * len(label)}px"
        return self._bind(trait, SizeBox(label, placeholder), width, to="size")

    def _search_box(self) -> Any:
        box = ipywidgets.Text(description="Search", placeholder="name or *pattern*")
        return self._bind("search", box, "200px")

    def _slider(
        self,
        trait: str,
        label: str,
        stops: Iterable[float],
        as_text: Callable[[Any], str],
        unlimited: str = "",
    ) -> Any:
        return self._bind(
            trait, ValueSlider(label, stops, as_text, unlimited), "250px", to="amount"
        )

    def _player(
        self, trait: str, label: str, first: int, last: int, *, step: int = 1, interval: int = 200
    ) -> list[Any]:
        """A play button and a long slider. The browser sets the pace, and may skip steps."""
        steps = {"min": first, "max": last, "step": step}
        slider = self._bind(trait, ipywidgets.IntSlider(first, description=label, **steps), "320px")
        slider.layout.flex = "1 1 320px"
        return [Player(slider, interval), slider]

    def _moment_player(self, last: int) -> list[Any]:
        """A player of the trait `event`, and a caption that takes the place of its number."""
        play, slider = self._player("event", "Moment", 0, last)
        slider.readout = False
        return [play, slider, styled(Paragraph(), "moment", "300px")]


class SamplingView(View):
    """A widget with the traits `filter`, `max_anisotropy` and `bias`."""

    filter = traitlets.Unicode("trilinear")
    max_anisotropy = traitlets.Int(MAX_ANISOTROPY, min=1, max=MAX_ANISOTROPY)
    bias = traitlets.Float(0, min=MIN_BIAS, max=MAX_BIAS)

    def __init__(self, sampler: Sampler, **traits: Any) -> None:
        self._given_sampler = sampler
        taps = max(sampler.max_anisotropy, 1)
        super().__init__(filter=sampler.filter, max_anisotropy=taps, bias=sampler.bias, **traits)

    def _sampler(self) -> Sampler:
        return replace(self._given_sampler, **{name: getattr(self, name) for name in SAMPLER})

    def _sampler_controls(self) -> list[Any]:
        filters = self._dropdown("filter", "Filter", list(dict.fromkeys([*FILTERS, self.filter])))
        anisotropy = self._slider("max_anisotropy", "Anisotropy", (1, 2, 4, 8, 16), "{}×".format)
        unused = (self, "filter"), (anisotropy, "disabled"), lambda name: "anisotropic" not in name
        self._links.append(traitlets.dlink(*unused))
        biases = [step / 4 for step in range(-16, 17)]
        return [filters, anisotropy, self._slider("bias", "Bias", biases, "{:g}".format)]

    def _angle(self, trait: str, label: str, least: int, most: int) -> Any:
        return self._slider(trait, label, range(least, most + 1), "{:g}°".format)


def _in_words(error: Exception) -> str:
    return str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"


def ends_of(axis_range: Any) -> list[tuple[Any, str]]:
    """For `_on_plot_change`."""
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
