"""What `dx12lab check` prints, as text or as Markdown."""

import re
from collections.abc import Iterator
from typing import Any

import xarray as xr

from dx12lab._units import format_bytes
from dx12lab.model.budget import LIMITS
from dx12lab.model.tables import table
from dx12lab.reports.text import paragraph, printable

_STATUS = {"passed": "pass", "failed": "FAIL", "unanswered": "FAIL, no answer"}


def check_text(result: xr.Dataset) -> str:
    lines = [paragraph(result.attrs["verdict"])]
    for rule, culprits in _rules(result):
        lines += ["", paragraph(f"[{_STATUS[rule.status]}] {rule.name} ({rule.limit})")]
        lines.append(paragraph(rule.message))
        lines += [f"{size:>14}  {printable(name)}" for name, size in culprits]
    return "\n".join(lines)


def check_markdown(result: xr.Dataset) -> str:
    """For a pull request's comment or a job's summary."""
    lines = [f"### {_escaped(result.attrs['verdict'])}", ""]
    lines += ["| Result | Rule | Limit | Figure |", "|---|---|---|---|"]
    details = []
    for rule, culprits in _rules(result):
        status = _STATUS[rule.status] if rule.passed else f"**{_STATUS[rule.status]}**"
        cells = (status, _escaped(rule.name), f"`{rule.limit}`", _escaped(rule.message))
        lines.append(f"| {' | '.join(cells)} |")
        if culprits:
            details += ["", f"Responsible for {cells[1]} ({cells[2]}):", ""]
            details += [f"- {_escaped(name)}: {size}" for name, size in culprits]
    return "\n".join(lines + details)


def _rules(result: xr.Dataset) -> Iterator[tuple[Any, list[tuple[str, str]]]]:
    culprits = table(result, "culprit")
    for rule in table(result, "rule").itertuples():
        own = culprits[culprits["rule"] == rule.Index]
        sizes = [format_bytes(size, signed=LIMITS[rule.limit][1]) for size in own["bytes"]]
        yield rule, list(zip(own["name"], sizes, strict=True))


def _escaped(text: str) -> str:
    """Text that makes no markup, link or mention."""
    escaped = re.sub(r"[\\`*_\[\]<>|&~#$!]|^[-+]|:(?=//)|(?<=www)\.", r"\\\g<0>", printable(text))
    return escaped.replace("@", "@\u200b")
