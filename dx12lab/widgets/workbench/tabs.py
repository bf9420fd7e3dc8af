"""The tabs of a workbench: which views fit the data, and what to record for those that do not."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import dx12lab
from dx12lab._errors import InputError
from dx12lab.defrag.play_clock import require_play
from dx12lab.heaps.unplaced import NO_MAP, NO_PLACES
from dx12lab.model.rows import column, is_list, is_recorded
from dx12lab.widgets.workbench.subject import Subject
from dx12lab.widgets.workbench.tables import TablesView

OF_CAPTURES = ("event", "search", "selection")
OF_TILES = ("frame", "texture")
_OF_RESULTS = ("search", "selection")

# By what made the Capture: the view that shows what it did.
_FIRST = {"defragment": "Defragmentation", "pack": "Aliasing"}
_A_LOG = "Record an event log, with `dx12lab record -- game.exe` or the C++ logger"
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
_NO_PLANE = "Only a single 2D texture can be put on a plane. Open one of its slices."
_NO_VIEWS = "An audit keeps figures and pictures, not the scene. Open the model that was audited."
_NO_FEEDBACK = (
    "A Run keeps what was resident, not the maps that asked for it. Open the Feedback that was "
    "streamed, or a feedback log of your engine."
)


class Tab(NamedTuple):
    """`make` is given the shared moment. A tab that `lacks` something says that instead."""

    make: Callable[[int], Any]
    shares: tuple[str, ...] = ()
    lacks: str = ""
    #: It compiles nothing, and so need not wait until the answer is on the page.
    is_quick: bool = False
    #: Its selection is of the rows of the diff.
    is_of_diff: bool = False


def tabs_for(subject: Subject) -> dict[str, Tab]:
    """By title, the most telling first."""
    data, kind = subject.data, subject.kind
    tables = {"Tables": Tab(lambda _: TablesView(data), ("search",), is_quick=True)}
    match kind:
        case "capture":
            return _of_capture(subject)
        case "scene" | "texture":
            no_plane = _NO_PLANE * bool(_refusal(lambda: subject.scene))
            return _of_tiles(subject, no_plane, no_plane, no_plane)
        case "feedback":
            return _of_tiles(subject, "", "", _NO_SCENE) | tables
        case "run":
            return _of_tiles(subject, _NO_FEEDBACK, "", _NO_SCENE) | tables
        case "audit":
            return _of_tiles(subject, _NO_VIEWS, _NO_VIEWS, "") | tables
        case "diff":
            return _of_diff(subject) | tables
        case "advice":
            return {"Advice": Tab(lambda _: dx12lab.AdviceView(data), _OF_RESULTS)} | tables
        case "aliasing":
            return {"Aliasing": Tab(lambda _: dx12lab.AliasingView(data), _OF_RESULTS)} | tables
        case "sweep":
            return {"Sweep": Tab(lambda _: dx12lab.SweepView(data), is_quick=True)} | tables
        case "trend":
            return {"Trend": Tab(lambda _: dx12lab.TrendView(data), is_quick=True)} | tables
    return tables


def first_tab(subject: Subject, tabs: dict[str, Tab]) -> str:
    made_by = subject.capture.attrs.get("made_by") if subject.kind == "capture" else None
    wanted = [_FIRST[made_by], *tabs] if made_by in _FIRST else list(tabs)
    return next((title for title in wanted if not tabs[title].lacks), wanted[0])


def _of_tiles(subject: Subject, *lacks: str) -> dict[str, Tab]:
    """`lacks` has a text for each of the three."""

    def data() -> Any:
        return subject.scene if subject.kind == "texture" else subject.data

    makers = {
        "Feedback": lambda _: dx12lab.FeedbackExplorer(data()),
        "Streaming": lambda _: dx12lab.StreamingExplorer(data()),
        "Textures": lambda _: dx12lab.AuditView(subject.audit()),
    }
    return {
        title: Tab(make, OF_TILES, lacking)
        for (title, make), lacking in zip(makers.items(), lacks, strict=True)
    }


def _of_capture(subject: Subject) -> dict[str, Tab]:
    capture, by = subject.capture, subject.by
    no_places = NO_PLACES * is_list(capture)
    no_map = no_places or NO_MAP * (not is_recorded(capture, "map"))
    no_heaps = no_map or _ALL_COMMITTED * ("explicit" not in column(capture, "heap_kind"))
    one_moment = _ONE_MOMENT * (capture.sizes["event"] == 1)
    no_aliasing = no_map or _NO_ALIASING * (not is_recorded(capture, "aliasing"))
    no_aliasing = no_aliasing or no_heaps * (not capture.sizes["access"])

    def tab(make: Callable[[int], Any], lacks: str = "", **options: bool) -> Tab:
        return Tab(make, OF_CAPTURES, lacks, **options)

    return {
        "Breakdown": tab(lambda at: dx12lab.Icicle(capture, at=at, **by), is_quick=True),
        "Resources" if no_places else "Heap map": tab(
            lambda at: dx12lab.HeapMap(capture, at=at, **by),
            "" if no_places else no_map,
            is_quick=True,
        ),
        "History": tab(
            lambda at: dx12lab.HistoryView(capture, at=at, **by), no_places or one_moment
        ),
        "Advice": tab(lambda _: dx12lab.AdviceView(capture, budget=subject.budget)),
        "Aliasing": tab(lambda _: dx12lab.AliasingView(capture), no_aliasing),
        "Defragmentation": tab(lambda at: dx12lab.DefragStepper(capture, at=at), no_heaps),
        "During play": tab(
            lambda _: dx12lab.PlayView(subject.data, budget=subject.budget),
            no_map or _refusal(lambda: require_play(capture)),
        ),
        **_of_diff(subject),
        "Tables": tab(lambda _: TablesView(capture), is_quick=True),
    }


def _of_diff(subject: Subject) -> dict[str, Tab]:
    result = subject.diff
    tab = partial(Tab, shares=_OF_RESULTS, is_quick=True, is_of_diff=True)
    if result is None:
        return {"Diff": tab(lambda _: None, lacks=_NO_SECOND_FILE)}
    return {
        "Diff": tab(lambda _: dx12lab.DiffView(result)),
        "Growth": tab(lambda _: dx12lab.Icicle(result)),
    }


def _refusal(check: Callable[[], object]) -> str:
    try:
        check()
    except InputError as error:
        return f"{error.problem.rstrip('.')}. {error.remedy}"
    return ""
