"""The caller of a resource: its stack's first frame outside the allocator and the runtime."""

import ntpath
import re
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from dx12lab._errors import warn
from dx12lab.heaps.names import Patterns, matches, pattern_list
from dx12lab.model.rows import Integers, Mask, column, distinct, positions, sum_by, take, texts
from dx12lab.model.stack_text import CALL_FIELDS, call_place

_RUNTIME_MODULE = re.compile(
    r"(d3d(10warp|11|11on12|9on12|12|12core|12sdklayers)|dxgi|dxgidebug|dxcore|dstorage(core)?"
    r"|ntdll|kernel32|kernelbase|user32|combase|ucrtbased?|(vcruntime|msvc[pr]|concrt)\w+"
    r"|lib(stdc\+\+|c\+\+|gcc|winpthread|vkd3d|ffi)[\w-]*|wined3d|dx12lab\w*"
    r"|nv(wgf2um|ldumd|api)\w*|(amdxc|atidxx|amd_ags)\w+|igd\w*(32|64)|qcdx12\w+"
    r"|winpixgpucapturer|renderdoc|sl\.interposer|gameoverlayrenderer\d*)(\.dll)?",
    re.IGNORECASE,
)
_RUNTIME_FUNCTION = re.compile(
    r"<?(dx12lab|std|__gnu_cxx|core::(ops|option|result|iter)|Microsoft::WRL|winrt)::"
    r"|operator new|invoke_main$|__scrt_|_*\w{0,4}[mM]ainCRTStartup$|_initterm|thread_start<"
)
_ALLOCATOR_MODULE = re.compile(r"(d3d12ma|gpgmm)d?(\.dll)?", re.IGNORECASE)
_ALLOCATOR_FUNCTION = re.compile(
    r"<?(D3D12MA|D3DX12Residency|gpgmm|gpu_allocator|wgpu(_\w+)?|dawn|nvrhi)::|[vV]ma[A-Z]"
)
# Such as CreateBuffer or alloc_upload_texture_2d, but not CreateShadowBuffer.
_CREATES = re.compile(
    r"(rhi|gfx|gpu)?(create|alloc(ate)?|new|make)"
    r"(d3d12|gpu|committed|placed|reserved|upload|default|readback|vertex|index|constant)*"
    r"(buffer|texture|image|resource|heap|memory|rendertarget|)(\dd?)?(internal|impl)?"
)
_DEVICE_SCOPE = re.compile(r"^$|device|rhi|gfx|graphics|d3d|dx12|allocator|backend|^gpu$")
_CHANGES_WITH_BUILD = re.compile(r"(?<=<lambda)_\w+(?=>)|(?<=::\$)_\d+|::h[0-9a-f]{16}$")
# MSVC spells a lambda's scope `Streamer::Tick'::`2'::, where 2 counts the blocks before it.
_MSVC_BLOCK = re.compile(r"`\d+'::")
_MSVC_QUOTES = re.compile(r"`([^`']*)'")
_FRAME = re.compile(r"(?:([^!]+\.\w+)!)?(?:(.*), )?([^,]*(?:\.\w+|:\d+|0x[0-9a-f]+))")
_MANY_CALLERS = 3
_MOST_STACKS = 0.75  # a library, such as a user interface, may not use the engine's wrapper


class Callers(NamedTuple):
    """Text for each resource; empty where it has no caller."""

    name: NDArray[Any]  # its function, which a rebuild does not change; else module and offset
    place: NDArray[Any]  # such as "decals.cpp:88"


def has_callstacks(capture: xr.Dataset) -> bool:
    return "resource_callstack" in capture


def callers_of(captures: Sequence[xr.Dataset], skip: Patterns = ()) -> list[Callers]:
    """For Captures that have call stacks, by one rule for all, so that builds can be compared.

    It depends on all their stacks, so every snapshot of a history gives the same callers.
    """
    stacks = _Stacks(captures)
    patterns = pattern_list(skip)
    is_kept = stacks.matching([each[1:] for each in patterns if each.startswith("!")])
    is_runtime = stacks.classed(_RUNTIME_MODULE, _RUNTIME_FUNCTION) & ~is_kept
    is_skipped = is_runtime | stacks.classed(_ALLOCATOR_MODULE, _ALLOCATOR_FUNCTION)
    is_skipped |= stacks.matching([each for each in patterns if not each.startswith("!")])
    is_skipped &= ~is_kept
    lowest = take(stacks.call, stacks.first_outside(is_skipped)[stacks.whole])
    is_skipped = stacks.with_wrappers(is_skipped, is_kept)
    is_skipped |= stacks.layers(lowest[lowest >= 0], is_skipped) & ~is_kept
    # A stack that ends in the allocator, as on its worker thread, has no better caller.
    first = stacks.first_outside(is_skipped)
    call = take(stacks.call, np.where(first >= 0, first, stacks.first_outside(is_runtime)))
    names = stacks.lasting_names()
    of_resources = (take(call, rows) for rows in stacks.of_resources)
    return [Callers(take(names, at, ""), take(stacks.place, at, "")) for at in of_resources]


def own_frames(stack: str) -> list[str]:
    """The functions in the text of a stack, without the allocator's and the runtime's if it has
    others. Their lines are left out, since those move from build to build."""
    frames = [_frame(line) for line in stack.splitlines()]
    return [name for name, is_own in frames if is_own] or [name for name, _ in frames]


@lru_cache(4096)
def _frame(line: str) -> tuple[str, bool]:
    found = _FRAME.fullmatch(line)
    module, function, place = found.groups("") if found else ("", line, "")
    module, function = ntpath.basename(module or place.partition("+0x")[0]), _plain_name(function)
    is_skipped = any(each.fullmatch(module) for each in (_RUNTIME_MODULE, _ALLOCATOR_MODULE))
    is_skipped |= any(each.match(function) for each in (_RUNTIME_FUNCTION, _ALLOCATOR_FUNCTION))
    return function or _file_name(place), not is_skipped


class _Stacks:
    """The tables `call` and `callstack` of some Captures, end to end, by position."""

    def __init__(self, captures: Sequence[xr.Dataset]) -> None:
        def references(name: str, table: str) -> list[Integers]:
            starts = np.cumsum([0, *(each.sizes[table] for each in captures)])
            found = (positions(each, table, column(each, name)) for each in captures)
            return [np.where(at < 0, -1, at + n) for at, n in zip(found, starts, strict=False)]

        self.of_resources = references("resource_callstack", "callstack")
        self.call = np.concatenate(references("callstack_call", "call"))
        self.outer = np.concatenate(references("callstack_outer", "callstack"))
        self.side = np.repeat(np.arange(len(captures)), [each.sizes["call"] for each in captures])
        module, self.offset, function, self.file, line = (
            np.concatenate([column(each, f"call_{name}") for each in captures])
            for name in CALL_FIELDS
        )
        self.module, self.file_name = _each(ntpath.basename, module), _each(_file_name, self.file)
        self.function, self.spelt = _each(_plain_name, function), function
        fields = (self.module, self.offset, self.file_name, line)
        self.place = texts(list(map(call_place, *(each.tolist() for each in fields))))
        self.name = np.where(self.function == "", self.place, self.function)
        self.code, self.names = distinct(self.name)
        self.whole = np.flatnonzero(sum_by(self.outer, 1, len(self.outer)) == 0)

    def classed(self, module: re.Pattern[str], function: re.Pattern[str]) -> Mask:
        by_module = _each(module.fullmatch, self.module).astype(bool)
        return by_module | _each(function.match, self.function).astype(bool)

    def matching(self, patterns: list[str]) -> Mask:
        """Calls whose function, module, file or place one of these names."""
        fields = (self.function, self.spelt, self.module, self.file, self.file_name, self.place)
        found = np.zeros(len(self.name), bool)
        for pattern in patterns:
            hits = np.any([matches(each, pattern) | (each == pattern) for each in fields], axis=0)
            if not hits.any():
                warn(f"No function, file or module in the call stacks matches {pattern!r}.")
            found |= hits
        return found

    def first_outside(self, is_skipped: Mask) -> Integers:
        """For each stack, what is left of it from its first frame that is not skipped, or -1."""
        passes = take(is_skipped | (self.name == ""), self.call, True)
        at = np.where(passes, self.outer, np.arange(len(self.outer)))
        for _ in range(len(at).bit_length()):  # each step goes twice as far
            at, before = take(at, at), at
            if (at == before).all():
                break
        return at

    def with_wrappers(self, is_skipped: Mask, is_kept: Mask) -> Mask:
        while (wrappers := self._wrappers(is_skipped) & ~is_kept).any():
            is_skipped = is_skipped | wrappers
        return is_skipped

    def layers(self, lowest: Integers, is_skipped: Mask) -> Mask:
        """Of the modules of these calls, those without symbols whose callers tell more apart."""
        found = np.zeros(len(self.name), bool)
        for module in distinct(self.module[lowest])[1]:
            here = self.module == module
            if self.function[here].any():
                continue
            first = self.first_outside(is_skipped)[self.whole]
            is_inside = take(here, take(self.call, first), False)
            beyond = self.first_outside(is_skipped | here)[self.whole][is_inside]
            sites = [len(set(self._codes(each).tolist())) for each in (first[is_inside], beyond)]
            if (beyond >= 0).all() and sites[1] >= max(sites[0] + 1, _MANY_CALLERS):
                found |= here
        return found

    def _wrappers(self, is_skipped: Mask) -> Mask:
        """The calls of those first callers that only create what others ask for."""
        first = self.first_outside(is_skipped)
        stacks = first[self.whole][first[self.whole] >= 0]
        further = take(first, self.outer)
        inner, outer = self._codes(stacks), self._codes(further[stacks])
        pairs = distinct((inner * len(self.names) + outer)[outer >= 0])[1]
        count = np.bincount(pairs // len(self.names), minlength=len(self.names))[self.code]
        called = np.flatnonzero(count)
        least = [_callers_of_a_wrapper(name) for name in self.function[called].tolist()]
        by_name = self.code[called[count[called] >= np.array(least)]]
        return np.isin(self.code, [*by_name, *self._shared(stacks, further)])

    def _shared(self, stacks: Integers, further: Integers) -> list[int]:
        """The functions that all or most of these stacks start with, if they then part."""
        codes = self._codes(stacks)
        most = stacks[codes == np.bincount(codes, minlength=1).argmax()]
        if not len(most) or len(most) < _MOST_STACKS * len(stacks):
            return []
        shared, rest = [], most
        while len(found := distinct(self._codes(rest[rest >= 0]))[1]) == 1 and rest.min() >= 0:
            shared.append(found[0])
            rest = further[rest]
        return shared if len(found) >= (2 if len(most) == len(stacks) else _MANY_CALLERS) else []

    def lasting_names(self) -> NDArray[Any]:
        """Offsets move with each build, so a module that may have been rebuilt is one caller."""
        names = self.name.copy()
        for module in distinct(self.module[self.function == ""])[1] if self.side.any() else ():
            here = self.module == module
            builds = [here & (self.side == side) for side in np.unique(self.side[here])]
            sites = [set(self.offset[rows].tolist()) for rows in builds]
            if len({(self.function[rows] == "").all() for rows in builds}) > 1:  # some lack symbols
                names[here] = module
            elif set.union(*sites) not in sites:
                names[here & (self.function == "")] = module
        return names

    def _codes(self, stacks: Integers) -> Integers:
        return take(self.code, take(self.call, stacks))


@lru_cache(4096)
def _callers_of_a_wrapper(function: str) -> float:
    """How many different callers show that this function is a wrapper."""
    if not function:
        return _MANY_CALLERS
    scope, _, name = re.sub(r"<.*>|\(.*|_", "", function).lower().rpartition("::")
    if not (found := _CREATES.fullmatch(name)):
        return np.inf
    if _DEVICE_SCOPE.search(scope):
        return 1
    # Texture::Create is a wrapper, but Terrain::Create is not.
    is_general = found[4] or re.search(r"(^|:)(gpu)?(buffer|texture(\dd)?|resource|heap)$", scope)
    return 2 if is_general else np.inf


def _plain_name(function: str) -> str:
    """Without what a rebuild changes, and without backticks, which verdicts put around it."""
    name = _MSVC_BLOCK.sub("", _CHANGES_WITH_BUILD.sub("", function))
    name = name.replace("`anonymous namespace'::", "").replace("(anonymous namespace)::", "")
    while (plainer := _MSVC_QUOTES.sub(r"\1", name)) != name:
        name = plainer
    return name


def _file_name(path: str) -> str:
    return ntpath.basename(path) or path


def _each(function: Any, values: NDArray[Any]) -> NDArray[Any]:
    """`function` of each value, called once for those that are equal."""
    codes, unique = distinct(values)
    return texts(list(map(function, unique.tolist())))[codes]
