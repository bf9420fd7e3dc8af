"""`diff` and `check` as a comment on a pull request. Every user's text is escaped."""

from collections.abc import Iterable, Sequence

import numpy as np
import xarray as xr

from dx12lab._units import counted, format_bytes
from dx12lab.heaps.budgets.check import headline
from dx12lab.heaps.cutoffs import growth_words
from dx12lab.heaps.diff.by_caller import with_callers_shown
from dx12lab.heaps.diff.result import SIDES
from dx12lab.heaps.groups import segment_title
from dx12lab.heaps.names import UNNAMED
from dx12lab.model.notices import remarks
from dx12lab.model.rows import Columns, column, is_list, records
from dx12lab.model.tables import table
from dx12lab.reports.growth_text import COMPARED, growth_rows, moment_rows, rules_of, status_of
from dx12lab.reports.list_text import growth_cells
from dx12lab.reports.text import escape_markdown

_MOST_OWNERS, _BEST_ACTIONS = 12, 3
# They save much in any game, and every player sees them.
_LAST_RESORTS = ("msaa", "drop_mip")


def diff_markdown(result: xr.Dataset, *, most_rows: int) -> str:
    """The verdict, the growth by owner, and then folded away, the moments and the resources."""
    sides = " to ".join(result.attrs[side] or side for side in SIDES)
    parts = [f"### Video memory from {escape_markdown(sides)}"]
    parts += map(escape_markdown, [result.attrs["verdict"], *remarks(result)])
    rest = [
        (part["id"], "", "", _change(part["growth"]))
        for part in records(result, "part")
        if not part["owner"] and part["id"] not in column(result, "owner")
    ]
    figure, noun = ("placed", "allocations") if is_list(result) else ("heap", "heaps")
    for row in records(result, "segment"):
        if any(sizes := [row[f"{figure}_bytes_{side}"] for side in SIDES]):
            title = f"= {segment_title(row['name'], row['kind'])}: {noun}"
            rest.append((title, *map(format_bytes, sizes), growth_words(row)))  # type: ignore[arg-type]
    parts += _table(("Owner", "Before", "After", "Growth"), _owners(result, most_rows) + rest)
    titles, rows = moment_rows(result)
    parts += _folded("Moments compared", _table(titles, rows[:most_rows], left=2))
    changed = np.flatnonzero(column(result, "resource_growth"))
    shown = result.isel(resource=changed[:most_rows])
    names = with_callers_shown(table(shown, "resource"))["name"]
    cells = [
        (name or UNNAMED, row["change"], growth_words(row))
        for name, row in zip(names, records(shown, "resource"), strict=True)
    ]
    title = f"Resources that grew or shrank ({len(cells):,} of {len(changed):,})"
    return "\n\n".join(
        parts + _folded(title, _table(("Resource", "Change", "Growth"), cells, left=2))
    )


def check_markdown(result: xr.Dataset, capture: xr.Dataset) -> str:
    """The verdict and each limit, the growth by owner, and the best actions for `capture`."""
    title = headline(result, capture)
    sentences = (result.attrs["verdict"].removeprefix(title).strip(), *remarks(result))
    parts = [f"### {escape_markdown(title)}", *map(escape_markdown, filter(None, sentences))]
    lines, details, moments = ["| Result | Rule | Limit | Figure |", "|---|---|---|---|"], [], []
    for rule, culprits in rules_of(result):
        status = status_of(rule) if rule.passed else f"**{status_of(rule)}**"
        name, limit = escape_markdown(rule.name), f"`{rule.limit}`"
        lines.append(f"| {status} | {name} | {limit} | {escape_markdown(rule.message)} |")
        if culprits:
            items = [f"- {escape_markdown(each)}: {size}" for each, size in culprits]
            details += [f"Responsible for {name} ({limit}):", "\n".join(items)]
        if rows := growth_rows(result, rule.Index):
            moments += [f"Growth of {name} ({limit}):", *_table(COMPARED, rows, left=2)]
    parts.append("\n".join(lines))
    if "owner" in result.dims:
        growth = _table(("Owner", "Baseline", "Now", "Growth"), _owners(result, _MOST_OWNERS))
        parts += ["#### Growth by owner", escape_markdown(result.attrs["compared"])]
        parts += growth or ["No owner changed."]
    parts += ["#### Best actions", *_actions(capture)]
    parts += _folded("What is responsible", details) + _folded("Moments compared", moments)
    return "\n\n".join(filter(None, parts))


def _actions(capture: xr.Dataset) -> list[str]:
    try:
        from dx12lab.advice.advise import advise  # which `diff` need not wait for

        rows = records(advise(capture), "action")
        priced = sorted(
            _saving(rows), key=lambda row: (row["kind"] in _LAST_RESORTS, -row["saved_bytes"])
        )
        best = priced[:_BEST_ACTIONS]
        if len(priced) > len(best):  # each figure assumed the rows above it
            best = _saving(records(advise(capture, kinds=[row["kind"] for row in best]), "action"))
    except Exception as error:  # the gate's verdict stands, whatever becomes of the advice
        return [escape_markdown(f"None could be worked out ({error or type(error).__name__}).")]
    best.sort(key=lambda row: row["after_bytes"], reverse=True)
    items = [
        f"{number}. **{format_bytes(row['saved_bytes'])}** (`{row['kind']}`, {row['accuracy']}): "
        + escape_markdown(f"{row['advice']} {row['cost']}")
        for number, row in enumerate(best, 1)
    ]
    sentences = ["Each saves that much video memory at the peak, after those above it."]
    sentences = sentences if best else ["None that this file can price saves anything."]
    if unpriced := sum(row["saved_bytes"] < 0 for row in rows):
        sentences.append(f"It cannot price {counted(unpriced, 'kind')} of action.")
    return ["\n".join(items), " ".join([*sentences, "`dx12lab advise` has the whole plan."])]


def _saving(actions: list[Columns]) -> list[Columns]:
    return [row for row in actions if row["saved_bytes"] > 0]


def _owners(result: xr.Dataset, most: int) -> list[Sequence[str]]:
    """Those that changed, with the smaller ones in one row."""
    rows = [row for row in records(result, "owner") if row["growth"]]
    if len(rest := rows[most:]) > 1:
        sums = {name: sum(row[name] for row in rest) for name in rest[0] if "growth" in name}
        for name in ("bytes_before", "bytes_after"):
            sums[name] = sum(row[name] for row in rest if row[name] >= 0) or rest[0][name]
        rows[most:] = [{"id": f"({len(rest):,} more)", **sums}]
    return [growth_cells(row, row["id"]) for row in rows]


def _change(size: int) -> str:
    return format_bytes(size, signed=True)


def _table(titles: Sequence[str], rows: Iterable[Sequence[str]], *, left: int = 1) -> list[str]:
    """A table, if there are rows. The first `left` columns are text, and the rest figures."""
    cells = [[*map(escape_markdown, row[:left]), *row[left:]] for row in rows]
    rule = "|" + "---|" * left + "--:|" * (len(titles) - left)
    heading, *lines = (f"| {' | '.join(row)} |" for row in (titles, *cells))
    return ["\n".join([heading, rule, *lines])] if lines else []


def _folded(title: str, parts: list[str]) -> list[str]:
    return [f"<details><summary>{title}</summary>", *parts, "</details>"] if parts else []
