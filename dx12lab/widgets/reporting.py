"""Views as they stand, as one report.

A view that has a page keeps its slider and its search. Any other is copied as it is on screen,
which cannot be masked, and so a masked report leaves it out.
"""

import base64
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import ipywidgets
import numpy as np
import traitlets

from dx12lab._errors import InputError
from dx12lab._units import format_bytes
from dx12lab.heaps.owners import BY_DEFAULT, Grouping
from dx12lab.model.rows import Mask as Rows
from dx12lab.model.rows import column
from dx12lab.model.validation import kind_of
from dx12lab.plots.map_columns import matching_names
from dx12lab.reports.html.audit_page import audit_payload
from dx12lab.reports.html.document import Block, Section, document, icicle_block, page_block
from dx12lab.reports.html.masking import Mask
from dx12lab.reports.html.page import Marks, Page
from dx12lab.reports.html.pages import capture_page
from dx12lab.reports.html.report import page_of, source_to_show
from dx12lab.reports.html.result_pages import advice_page, defragmentation_page, diff_page, run_page
from dx12lab.widgets.base import View, with_parts
from dx12lab.widgets.bridge import Bridge
from dx12lab.widgets.controls import Paragraph

_NO_MASK = "This view is left out, since its names cannot be masked."
_MASKED_KINDS = ("capture", "diff", "run", "advice")


def report_of(
    views: Mapping[str, View],
    *,
    data: Any,
    answer: str,
    actions: Sequence[tuple[str, str]] = (),
    notices: Sequence[str] = (),
    source: str = "",
    grouping: Grouping = BY_DEFAULT,
    mask_names: bool = False,
) -> str:
    """HTML with the answer about `data`, the next actions, and a section for each view.

    With `mask_names`, every sentence is made again from masked data, and actions keep only their
    titles, which must have no names.
    """
    for title, view in views.items():
        if view._is_outdated:
            raise InputError(f"{title} has an error, so it cannot be reported: {view.error}")
    mask = Mask() if mask_names else None
    if mask:
        answer, notices, source = "", [], ""
        actions = [(title, "") for title, _ in actions]
        if kind_of(data) in _MASKED_KINDS:
            page = page_of(data, mask, "peak", grouping)
            answer, notices = page.verdict, page.notes
    sections = [_section(title, view, mask) for title, view in views.items()]
    if mask and not answer:
        if not (answers := [each.verdict for each in sections if each.blocks]):
            raise InputError(
                "None of the open views can be masked", remedy="Save the report with its names."
            )
        answer = answers[0]
    title = f"Video memory: {source}" if source else "Video memory"
    return document(title, answer, sections, notes=notices, actions=actions, is_masked=mask_names)


def _section(title: str, view: Any, mask: Mask | None) -> Section:
    # By name, so that a report loads no widget that was not opened.
    make = next((_MAKERS[c.__name__] for c in type(view).__mro__ if c.__name__ in _MAKERS), _copy)
    section = make(view, mask)
    section.title = title
    if section.blocks:
        section.settings = list(_settings(view, is_masked=bool(mask)))
    return section


def _settings(view: Any, *, is_masked: bool) -> Iterator[str]:
    """What the controls say. Under a mask, only numbers and dx12lab's own words."""
    for link in view._links:
        if not isinstance(link, traitlets.link) or link.source[0] is not view:
            continue
        name, control = link.source[1], link.target[0]
        value, label = getattr(view, name), getattr(control, "description", "")
        if not label or value == "" or not _is_visible(control) or name == "by":
            continue
        if not getattr(control, "readout", True):  # an event, which a caption tells in words
            continue
        # The label of an id in a list is a name.
        is_number = (
            isinstance(value, int | float | None) and type(control) is not ipywidgets.Dropdown
        )
        if is_masked and not is_number and not isinstance(view.traits()[name], traitlets.Enum):
            yield f"{label}: masked"
        elif isinstance(value, bool):
            yield from [label] * value
        else:
            text = getattr(control, "label", None) or str(control.value)
            yield f"{label}: {text or control.placeholder}"
    if off := getattr(view, "off", ()):
        yield f"Switched off: {', '.join(off)}"
    if pinned := getattr(view, "pinned", ()):
        yield f"Pinned resources: {len(pinned):,}"


def _copy(view: View, mask: Mask | None) -> Section:
    if mask:
        return Section(notes=[_NO_MASK])
    rest = [each for each in view.children if each not in (view._verdict, view._note)]
    return Section(verdict=view.verdict, blocks=list(_blocks(rest)), notes=[view.note])


def _blocks(widgets: Iterable[Any]) -> Iterator[Block]:
    """The plots, pictures and text among these widgets."""
    for widget in filter(_is_visible, widgets):
        parts = list(with_parts([widget]))
        if isinstance(widget, Bridge):
            whole = widget.root.document.to_json(deferred=False)  # type: ignore[union-attr]
            yield Block("plot", payload={"doc": whole, "root_id": widget.root.id})
        elif isinstance(widget, ipywidgets.HTML):  # whose names are escaped already
            yield Block("markup", widget.value)
        elif any(isinstance(each, ipywidgets.Image) for each in parts):
            yield Block("pictures", list(_pictures(widget)))
        else:
            yield from _blocks(getattr(widget, "children", ()))


def _pictures(widget: Any) -> Iterator[tuple[str, str]]:
    """Each with the text above it."""
    caption = ""
    for each in filter(_is_visible, getattr(widget, "children", ())):
        if isinstance(each, Paragraph):
            caption = each.text
        elif isinstance(each, ipywidgets.Image) and each.value:
            yield (
                caption,
                f"data:image/{each.format};base64,{base64.b64encode(each.value).decode()}",
            )
        else:
            yield from _pictures(each)


def _is_visible(widget: Any) -> bool:
    return widget.layout.display != "none"


def _of_page(page: Page, marks: Marks, *more: Block) -> Section:
    return Section(verdict=page.verdict, blocks=[*more, page_block(page, marks)], notes=page.notes)


def _marks(view: Any, mask: Mask | None, ids: Any, *names: Any, kept: Rows | None = None) -> Marks:
    """The search looks at the real names, so that it finds the same under a mask."""
    marks = Marks("" if mask else view.search, selection=view.selection)
    if view.search.strip():
        marks.found = ids[np.any([matching_names(each, view.search) for each in names], axis=0)]
    if kept is not None and not kept.all():
        marks.kept = ids[kept]
    return marks


def _icicle(view: Any, mask: Mask | None) -> Section:
    source, by, focus, event = view._source, view.by, view.focus, view._moment()
    if mask:
        real, source = source, source_to_show(source.data, mask, view._grouping)
        by = by if by in source.choices else "owner"
        focus = source.weigh(by, event)[0].same_path(real.weigh(by, event)[0], focus)
    block = icicle_block(source, event, by, focus, found=view._found(), selection=view.selection)
    if mask:
        return Section(blocks=[block])
    return Section(verdict=view.verdict, blocks=[block, *_blocks([view._stack])])


def _heap_map(view: Any, mask: Mask | None) -> Section:
    options = {"color_by": view.color_by, "sort_by": view.sort_by, "heaps": view._shown_heaps()}
    page = capture_page(view.capture, mask, view.event, view._grouping, **options)
    ids, names = (column(view._drawn, name) for name in ("resource", "resource_name"))
    return _of_page(page, _marks(view, mask, ids, names))


def _list(view: Any, mask: Mask | None) -> Section:
    ids, names = (column(view.capture, name) for name in ("resource", "resource_name"))
    kept = np.ones(len(ids), bool)
    for trait, (codes, labels) in view._groups.items():
        if chosen := getattr(view, trait):
            kept &= (labels == chosen)[codes]
    page = capture_page(view.capture, mask, 0, view._grouping)
    if not kept.all():
        chosen = ", ".join(filter(None, (getattr(view, trait) for trait in view._groups)))
        page.listing.title += " of the chosen bars" if mask else f" in {chosen}"
    return _of_page(page, _marks(view, mask, ids, names, kept=kept))


def _diff(view: Any, mask: Mask | None) -> Section:
    result = view.result
    kept = np.ones(result.sizes["resource"], bool)
    for chosen, name in ((view.owner, "resource_owner_name"), (view.change, "resource_change")):
        if chosen:
            kept &= column(result, name) == chosen
    ids, *names = (column(result, f"resource{n}") for n in ("", "_name", "_name_before"))
    return _of_page(diff_page(result, mask), _marks(view, mask, ids, *names, kept=kept))


def _defragmentation(view: Any, mask: Mask | None) -> Section:
    plan = view.plan
    if plan.attrs.get("made_by") != "defragment":  # the moves that were recorded
        return _copy(view, mask)
    page = defragmentation_page(plan, mask, int(view._steps.event[view.step]))
    ids, names = (column(plan, name) for name in ("resource", "resource_name"))
    section = _of_page(page, _marks(view, mask, ids, names))
    if not mask:
        section.blocks[:0] = _blocks([view._moment] * (view._capture.sizes["event"] > 1))
        section.blocks += _blocks([view._cost_legend, view._bridges[-1]])
    return section


def _advice(view: Any, mask: Mask | None) -> Section:
    ids, names = (column(view.result, f"change_{name}") for name in ("resource", "name"))
    waterfall = () if mask else _blocks([view._legend, view._bridges[0]])
    page = advice_page(view.result, mask)
    rows = page.listing.rows
    page.listing.rows = rows.sort_values(
        "action", key=lambda each: each != view.action, kind="stable"
    )
    return _of_page(page, _marks(view, mask, ids, names), *waterfall)


def _streaming(view: Any, mask: Mask | None) -> Section:
    page, marks = run_page(view.run, mask, view.frame), Marks(selection=[view.texture])
    section = _of_page(page, marks)
    section.blocks[:0] = [] if mask else _copy(view, None).blocks
    return section


def _play(view: Any, mask: Mask | None) -> Section:
    if not mask:
        return _copy(view, None)
    result = view.result
    peak, without, copied = (
        format_bytes(result[f"{name}_bytes"])
        for name in ("peak_video", "baseline_peak_video", "copied")
    )
    section = _of_page(capture_page(result, mask, "peak", BY_DEFAULT), Marks())
    section.verdict = (
        f"Simulated: video memory peaks at {peak} with defragmentation, which copies {copied}, "
        f"and at {without} without. {section.verdict}"
    )
    return section


def _history(view: Any, mask: Mask | None) -> Section:
    if not mask:
        return _copy(view, None)
    capture = view._capture
    page = capture_page(capture, mask, view.event, view._grouping, color_by=view.color_by)
    ids, names = (column(capture, name) for name in ("resource", "resource_name"))
    return _of_page(page, _marks(view, mask, ids, names))


def _audit(view: Any, mask: Mask | None) -> Section:
    if mask:
        return _copy(view, mask)
    block = Block("audit", payload=audit_payload(view.result, view.texture))
    return Section(verdict=view.verdict, blocks=[block], notes=[view.note])


_MAKERS = {
    "Icicle": _icicle,
    "HeapMap": _heap_map,
    "Breakdown": _list,
    "DiffView": _diff,
    "DefragStepper": _defragmentation,
    "AdviceView": _advice,
    "StreamingExplorer": _streaming,
    "PlayView": _play,
    "HistoryView": _history,
    "AuditView": _audit,
}
