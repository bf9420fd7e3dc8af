"""`check`: the result of each rule of a budget."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from dx12lab._units import counted, format_bytes
from dx12lab.heaps.budgets.scope import Scope, UnanswerableError
from dx12lab.heaps.moments import describe_event
from dx12lab.io.budget import read_budget
from dx12lab.io.source import File
from dx12lab.model.budget import LIMITS, Rule
from dx12lab.model.schema import (
    Schema,
    Table,
    boolean,
    byte_count,
    event_number,
    real,
    reference,
    text,
    word,
)
from dx12lab.model.validation import require

_MOST_CULPRITS = 10
_SUBJECTS = {"allocated": "Allocations", "heaps": "Heaps"}

CHECK = Schema(
    "check",
    (
        Table(
            "rule",
            "One limit of one rule, in the order of the budget",
            (
                text("name", "The rule's name"),
                word("limit", "Which of its limits", LIMITS),
                boolean("passed", "The limit holds"),
                word(
                    "status",
                    "Unanswered if the file cannot tell",
                    ("unanswered", "passed", "failed"),
                ),
                text("message", "The result in words"),
                byte_count("bytes", "The highest figure, or its growth, which may be negative"),
                byte_count("max_bytes", "The limit on it"),
                real("fragmentation", "The highest fragmentation"),
                real("max_fragmentation", "The limit on it"),
                event_number("event", "When the figure is highest"),
            ),
        ),
        Table(
            "culprit",
            "What is most responsible for a failure, largest first",
            (
                reference("rule", "rule", "The limit that failed"),
                text("name", "A name of resources; for fragmentation, a heap"),
                byte_count("bytes", "Their size or growth; a heap's gaps, less its largest"),
            ),
        ),
    ),
    variables=(boolean("passed", "Every limit holds"),),
)


@dataclass
class _Result:
    message: str
    status: str = "unanswered"
    value: float | None = None
    event: int = -1
    culprits: pd.Series = field(default_factory=lambda: pd.Series(dtype=np.int64))


def check(
    capture: xr.Dataset, budget: File | Mapping[str, Any], baseline: xr.Dataset | None = None
) -> xr.Dataset:
    """Hold every event of a Capture against a budget.

    The variable `passed` is the answer. The table `rule` has a row for each limit, and
    `culprit` names what is responsible. A limit that the file cannot answer, as when a pattern
    matches nothing, has not passed.

    Args:
        budget: A TOML file of `[[rule]]` tables, or a dict of that shape.
        baseline: What growth is measured from. Without one, it is measured from the first dump
            of a series.
    """
    rules = read_budget(budget)
    require(capture, "capture", thorough=True)
    if baseline is not None:
        require(baseline, "capture", thorough=True)
    asked = [(rule, key) for rule in rules for key in rule.limits]
    results = [_result(capture, baseline, rule, key) for rule, key in asked]
    rows = [_row(rule, key, each) for (rule, key), each in zip(asked, results, strict=True)]
    culprits = pd.concat([each.culprits for each in results])
    return CHECK.build(
        {
            "rule": {name: [row[name] for row in rows] for name in rows[0]},
            "culprit": {
                "rule": np.repeat(np.arange(len(rows)), [len(each.culprits) for each in results]),
                "name": culprits.index.to_numpy(object),
                "bytes": culprits.to_numpy(),
            },
        },
        variables={"passed": all(row["passed"] for row in rows)},
        attrs={
            "source": capture.attrs.get("source"),
            "baseline": None if baseline is None else baseline.attrs.get("source"),
            "verdict": _verdict(rows),
        },
    )


def _result(capture: xr.Dataset, baseline: xr.Dataset | None, rule: Rule, key: str) -> _Result:
    (figure, is_growth), limit = LIMITS[key], rule.limits[key]
    try:
        scope = Scope(capture, rule)
        values = scope.values(figure)
        if is_growth:
            origin, start, before = _origin(scope, values, baseline, rule, figure)
    except UnanswerableError as reason:
        return _Result(str(reason))
    # Without a baseline, the first state is what the others are compared with.
    skipped = int(is_growth and baseline is None)
    worst = skipped + int(values[skipped:].argmax())
    event, value = int(scope.events[worst]), values[worst].item()
    when = f" at {describe_event(capture, event)}" if capture.sizes["event"] > 1 else ""
    if figure == "fragmentation":
        message = f"Fragmentation is {value:.1%}{when}; the limit is {limit:.1%}."
    elif is_growth:
        value -= before
        since = "since the baseline" if baseline is not None else "in all"
        if baseline is None and worst > 1 and value > 0:
            since += f", {format_bytes(value // worst)} a cycle"
        message = f"{_SUBJECTS[figure]} change by {format_bytes(value, signed=True)} {since}{when}"
    else:
        message = f"{_SUBJECTS[figure]} take {format_bytes(value)}{when}"
    if figure != "fragmentation":
        over = f", so that is {format_bytes(value - limit)} over" if value > limit > 0 else ""
        message += f"; the limit is {format_bytes(limit)}{over}."
    if value <= limit:
        if doubt := scope.doubt(figure):
            return _Result(f"{message} But that is a guess. {doubt}")
        return _Result(message, "passed", value, event)
    holders = scope.holders(figure, event)
    if is_growth:
        holders = holders.sub(origin.holders(figure, start), fill_value=0).astype(np.int64)
    return _Result(message, "failed", value, event, holders[holders > 0].nlargest(_MOST_CULPRITS))


def _origin(
    scope: Scope, values: Any, baseline: xr.Dataset | None, rule: Rule, figure: str
) -> tuple[Scope, int, int]:
    """What growth is measured from: a Capture's part, an event of it, and the figure then."""
    if baseline is not None:
        origin = Scope(baseline, rule, is_baseline=True)
        values = origin.values(figure)
        return origin, int(origin.events[values.argmax()]), int(values.max())
    if len(values) < 2 or not (scope.capture.attrs.get("sampled") or "marker" in rule.filters):
        raise UnanswerableError(
            "Growth needs something to compare with: a baseline, a series of dumps, or in an "
            'event log, a marker that recurs (marker = "menu").'
        )
    return scope, int(scope.events[0]), int(values[0])


def _row(rule: Rule, key: str, result: _Result) -> dict[str, Any]:
    figures = {"bytes": -1, "max_bytes": -1, "fragmentation": np.nan, "max_fragmentation": np.nan}
    name = "fragmentation" if key == "max_fragmentation" else "bytes"
    figures[f"max_{name}"] = rule.limits[key]
    if result.value is not None:
        figures[name] = result.value
    outcome = {"passed": result.status == "passed", "status": result.status, "event": result.event}
    return {"name": rule.name, "limit": key, "message": result.message, **outcome, **figures}


def _verdict(rows: list[dict[str, Any]]) -> str:
    bad = [row for row in rows if not row["passed"]]
    if not bad:
        return f"Passed: {counted(len(rows), 'limit holds', 'limits hold')}."
    names = list(dict.fromkeys(row["name"] for row in bad))
    listed = ", ".join(names[:5]) + (f" and {len(names) - 5} more" if len(names) > 5 else "")
    return f"Failed {len(bad):,} of {counted(len(rows), 'limit')}: {listed}."
