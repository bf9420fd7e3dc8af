"""The tabs of a workbench: which views fit the data, and what to record for those that do not."""

from collections.abc import Callable
from typing import Any, NamedTuple

import dx12lab
from dx12lab._errors import InputError
from dx12lab.model.rows import column, is_list, is_recorded
from dx12lab.widgets.workbench_subject import Subject
from dx12lab.widgets.workbench_tables import TablesView

OF_CAPTURES = ("event", "search", "selection")
OF_TILES = ("frame", "texture")

_A_LOG = "Record an event log, with `dx12lab record -- game.exe` or the C++ logger"
_NO_PLACES = (
    "This file lists resources, but not the heaps that they lie in. Write a D3D12MA or VMA dump, "
    "or record an event log with `dx12lab record -- game.exe`."
)
_NO_MAP = (
    "This dump has only totals. Write it again with the detailed map: BuildStatsString(&text, "
    "TRUE) in D3D12MA, or vmaBuildStatsString(allocator, &text, VK_TRUE)."
)
_ONE_MOMENT = f"This file holds one moment. {_A_LOG}, or open several dumps together as a series."
_NO_ALIASING = (
    f"This file cannot show resources that share memory. {_A_LOG}. To find hazards, it needs the "
    "aliasing barriers and the uses of each resource."
)
_ALL_COMMITTED = (
    "Nothing here is placed in a heap that others could share: every resource is committed. Record "
    "a program that calls CreatePlacedResource, or try one with dx12lab.replay."
)
_NO_SECOND_FILE = (
    "Add a dump, a log or a list from another build, to see what was added, removed, resized and "
    "moved. In Python: compare(before=path), or compare(after=path)."
)
_NO_SCENE = (
    "Only a scene has the images and the geometry that this needs. Export the level as glTF, OBJ "
    "or USD, and open that."
)
_NO_FEEDBACK = (
    "A Run keeps what was resident, not the maps that asked for it. Open the Feedback that was "
    "streamed, or a feedback log of your engine."
)


class Tab(NamedTuple):
    """`make` is given the shared moment. A tab that `lacks` something says that instead."""

    make: Callable[[int], Any]
    shares: tuple[str, ...] = ()
    lacks: str = ""
    #: Its view is of the moment that it was made for, and is made again for another.
    is_of_one_moment: bool = False
    #: Its selection is of the rows of the diff.
    is_of_diff: bool = False


def tabs_for(subject: Subject) -> dict[str, Tab]:
    """By title, the most telling first."""
    data, kind = subject.data, subject.kind
    if kind == "capture":
        return _of_capture(subject)
    if kind in ("scene", "texture"):
        return _of_tiles(subject, subject.scene, {})
    tabs = {
        "feedback": lambda: _of_tiles(subject, data, {"Textures": _NO_SCENE}),
        "run": lambda: _of_tiles(subject, data, {"Feedback": _NO_FEEDBACK, "Textures": _NO_SCENE}),
        "audit": lambda: _of_tiles(
            subject, data, dict.fromkeys(("Feedback", "Streaming"), _NO_SCENE)
        ),
        "sweep": lambda: {"Sweep": Tab(lambda _: dx12lab.SweepView(data))},
        "trend": lambda: {"Trend": Tab(lambda _: dx12lab.TrendView(data))},
        "diff": lambda: _of_diff(subject),
    }.get(kind, dict)()
    return tabs | {"Tables": Tab(lambda _: TablesView(data), ("search",))}


def _of_tiles(subject: Subject, data: Any, lacks: dict[str, str]) -> dict[str, Tab]:
    makers = {
        "Feedback": lambda _: dx12lab.FeedbackExplorer(data),
        "Streaming": lambda _: dx12lab.StreamingExplorer(data),
        "Textures": lambda _: dx12lab.AuditView(subject.audit()),
    }
    return {title: Tab(make, OF_TILES, lacks.get(title, "")) for title, make in makers.items()}


def _of_capture(subject: Subject) -> dict[str, Tab]:
    capture, by = subject.capture, subject.by
    no_places = _NO_PLACES * is_list(capture)
    no_map = no_places or _NO_MAP * (not is_recorded(capture, "map"))
    no_heaps = no_map or _ALL_COMMITTED * ("explicit" not in column(capture, "heap_kind"))
    one_moment = _ONE_MOMENT * (capture.sizes["event"] == 1)
    no_aliasing = _NO_ALIASING * (not is_recorded(capture, "aliasing"))
    has_moves = (column(capture, "placement_source") >= 0).any() and not capture.attrs.get(
        "sampled"
    )

    def stepper(at: int) -> Any:
        return dx12lab.DefragStepper(capture, at=None if has_moves else at)

    def tab(make: Callable[[int], Any], lacks: str = "", **options: bool) -> Tab:
        return Tab(make, OF_CAPTURES, lacks, **options)

    return {
        "Resources" if no_places else "Heap map": tab(
            lambda at: dx12lab.HeapMap(capture, at=at, **by), "" if no_places else no_map
        ),
        "History": tab(
            lambda at: dx12lab.HistoryView(capture, at=at, **by), no_places or one_moment
        ),
        "Advice": tab(lambda _: dx12lab.AdviceView(capture, budget=subject.budget)),
        "Aliasing": tab(lambda _: dx12lab.AliasingView(capture), no_aliasing or no_map),
        "Defragmentation": tab(stepper, no_heaps, is_of_one_moment=not has_moves),
        **_of_diff(subject),
        "Tables": Tab(lambda _: TablesView(capture), ("search",)),
    }


def _of_diff(subject: Subject) -> dict[str, Tab]:
    result, shares = subject.diff, ("search", "selection")
    if result is None:
        return {"Diff": Tab(print, lacks=_NO_SECOND_FILE)}
    return {"Diff": Tab(lambda _: dx12lab.DiffView(result), shares, is_of_diff=True)}


def refusal(check: Callable[[], object]) -> str:
    try:
        check()
    except InputError as error:
        return f"{error.problem.rstrip('.')}. {error.remedy}"
    return ""
