"""Sentences and legends, in which users' names stay text."""

import html
import re
from collections.abc import Iterable
from typing import Any

import ipywidgets
import traitlets

from dx12lab.plots.theme import LegendEntry, legend_html
from dx12lab.widgets.controls import set_visible

ANSWER = "font-size: 1.1em"
NOTE = "color: var(--jp-ui-font-color2, #666)"
ERROR = "border-left: 4px solid #d55e00; padding: 4px 8px"
_PARAGRAPH = "line-height: 1.4; overflow-wrap: anywhere"
# MathJax would otherwise typeset a name that has dollar signs in it.
_PLAIN = "mathjax_ignore tex2jax_ignore"
_BEFORE_A_UNIT = re.compile(r"(?<=\d) (?=[KMG]iB\b)")


class Words(ipywidgets.HTML):
    """A paragraph, which takes no room while its `text` is empty."""

    text = traitlets.Unicode()

    def __init__(self, css: str = "") -> None:
        self._css = f"{_PARAGRAPH}; {css}"
        super().__init__(layout={"display": "none"})

    @traitlets.observe("text")
    def _render(self, _: Any) -> None:
        text = _BEFORE_A_UNIT.sub("&nbsp;", html.escape(self.text))
        self.value = f'<div class="{_PLAIN}" style="{self._css}">{text}</div>'
        set_visible(self, self.text)


class Legend(ipywidgets.HTML):
    def show(self, entries: Iterable[LegendEntry]) -> None:
        self.value = f'<div class="{_PLAIN}">{legend_html(entries)}</div>'
