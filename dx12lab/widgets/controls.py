"""Controls that show and set a widget's traits, alike in every widget."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import ipywidgets
import traitlets

from dx12lab.widgets.ladder import Ladder


class Controlled(ipywidgets.VBox):
    """A control has the CSS class `dx12lab-<trait>`. `_links` are to be undone on closing."""

    def __init__(self, **traits: Any) -> None:
        self._links: list[Any] = []
        super().__init__(**traits)

    def _bind(
        self, trait: str, control: Any, width: str = "auto", *, to: str = "value", via: Any = None
    ) -> Any:
        """`via` is a pair of conversions: to the control, and back."""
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

    def _ladder(
        self,
        trait: str,
        label: str,
        rungs: Iterable[float],
        spell: Callable[[Any], str],
        unlimited: str = "",
    ) -> Any:
        return self._bind(trait, Ladder(label, rungs, spell, unlimited), "250px", to="amount")

    def _player(
        self, trait: str, label: str, first: int, last: int, *, step: int = 1, interval: int = 200
    ) -> list[Any]:
        """Play buttons and a long slider. The browser sets the pace, and may skip steps."""
        steps = {"min": first, "max": last, "step": step}
        slider = self._bind(trait, ipywidgets.IntSlider(first, description=label, **steps), "320px")
        slider.layout.flex = "1 1 320px"
        play = ipywidgets.Play(value=slider.value, interval=interval, show_repeat=False, **steps)
        self._links.append(ipywidgets.jslink((play, "value"), (slider, "value")))
        self._links.append(traitlets.dlink((slider, "max"), (play, "max")))
        return [play, slider]


def styled(control: Any, name: str, width: str = "auto") -> Any:
    control.add_class(f"dx12lab-{name.replace('_', '-')}")
    control.layout.width = width
    if control.has_trait("style") and control.style.has_trait("description_width"):
        control.style.description_width = "initial"
    return control


def set_visible(widget: ipywidgets.DOMWidget, is_visible: object) -> None:
    widget.layout.display = None if is_visible else "none"


def flow(*widgets: ipywidgets.Widget) -> ipywidgets.HBox:
    """A row that wraps where the page is narrow."""
    layout = {"flex_flow": "row wrap", "align_items": "center", "grid_gap": "0 8px"}
    return ipywidgets.HBox(widgets, layout=layout)
