"""`report`: a Page as one HTML file."""

import os
from typing import Any

import xarray as xr

from dx12lab._errors import InputError
from dx12lab.heaps.diff.result import DIFF
from dx12lab.heaps.icicle.sources import Source, source_of
from dx12lab.heaps.names import Owners, Patterns
from dx12lab.heaps.owners import BY_DEFAULT, Grouping
from dx12lab.heaps.snapshot import Moment
from dx12lab.io.files import replacing
from dx12lab.model.checking import checked_capture
from dx12lab.model.rows import only_requests
from dx12lab.model.validation import kind_of, require, shape_problems
from dx12lab.reports.html.audit_page import audit_html
from dx12lab.reports.html.document import Section, document, icicle_block, page_block
from dx12lab.reports.html.masking import Mask
from dx12lab.reports.html.page import Marks, Page
from dx12lab.reports.html.pages import capture_page
from dx12lab.reports.html.result_pages import advice_page, defragmentation_page, diff_page, run_page
from dx12lab.reports.html.trend_page import trend_html


def report(
    data: xr.Dataset,
    path: str | os.PathLike[str],
    *,
    mask_names: bool = False,
    at: Moment = "peak",
    owners: Owners | None = None,
    group_by: str = "auto",
    skip: Patterns = (),
) -> None:
    """Write one HTML file that opens offline: verdict, icicle, table, map and a CSV download.

    It replaces an older report, and no other kind of file. The slider has about 60 events of a
    history, up to 200 passes of a plan, or 240 frames of a Run, sampled evenly. The table lists
    50,000 rows, and the CSV has all. Above 40,000 allocations, neighbours that are too small to
    see are drawn as one.

    Args:
        data: A Capture, or a result of `diff`, `trend`, `advise`, `defragment`, `stream` or
            `audit_textures`.
        mask_names: Replace every name with a number, also in the data that the page embeds,
            and leave out call stacks.
        at: For a history, the moment that the verdict and the table are about.
        owners, group_by, skip: For a Capture, as in `summary`.

    >>> import pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "memory.html")
    ...     dx12lab.report(dx12lab.example("fragmented"), path, mask_names=True)
    ...     "resource #1" in path.read_text(encoding="utf-8")
    True
    """
    text = report_html(
        data, mask_names=mask_names, at=at, grouping=Grouping(owners, group_by, skip)
    )
    with replacing(path) as draft:
        draft.write_bytes(text.encode(errors="replace"))


def report_html(
    data: xr.Dataset,
    *,
    mask_names: bool = False,
    at: Moment = "peak",
    grouping: Grouping = BY_DEFAULT,
) -> str:
    if kind_of(data) == "trend":
        if mask_names:
            remedy = "Give the owners names of your own with owners=, which shows no others."
            raise InputError("The names in a trend cannot be masked", remedy=remedy)
        return trend_html(data)
    if kind_of(data) == "audit":
        if mask_names:
            raise InputError("An audit cannot be masked, since it shows the textures themselves")
        return audit_html(data)
    mask = Mask() if mask_names else None
    page = page_of(data, mask, at, grouping)
    blocks = [page_block(page, Marks())]
    is_placed = kind_of(data) == "capture" and not only_requests(data)
    if kind_of(data) == "diff" or (is_placed and data.attrs.get("made_by") != "defragment"):
        source = source_to_show(data, mask, grouping)
        blocks.insert(0, icicle_block(source, 0 if source.is_diff else page.first_event))
    sections = [Section(blocks=blocks)]
    return document(page.title, page.verdict, sections, notes=page.notes, is_masked=mask_names)


def source_to_show(data: xr.Dataset, mask: Mask | None, grouping: Grouping) -> Source:
    """For the icicle of a Capture or a diff."""
    if mask is None:
        return source_of(data, grouping)
    is_diff = kind_of(data) == "diff"
    source = source_of(mask.apply(data) if is_diff else mask.with_owners(data, grouping))
    source.had_stacks = "resource_callstack" in data
    return source


def page_of(data: Any, mask: Mask | None, at: Moment, grouping: Grouping) -> Page:
    kind = data.attrs.get("dx12lab_kind") if isinstance(data, xr.Dataset) else type(data).__name__
    if kind == "diff":
        if problem := next(shape_problems(data, DIFF), None):
            raise InputError(f"This diff is damaged: {problem}", remedy="Make it again.")
        return diff_page(data, mask)
    if kind == "run":
        return run_page(require(data, "run", thorough=True), mask)
    if kind == "advice":
        return advice_page(data, mask)
    if kind != "capture":
        raise InputError(
            f"A report cannot be made of a {kind or 'plain Dataset'}",
            source=getattr(data, "attrs", {}).get("source", ""),
            remedy="Give a Capture, or a result of diff, trend, advise, defragment, stream or "
            "audit_textures.",
        )
    data = checked_capture(data, thorough=True)
    if data.attrs.get("made_by") == "defragment":
        return defragmentation_page(data, mask)
    return capture_page(data, mask, at, grouping)
