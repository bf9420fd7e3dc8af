"""The text of an event log, in any number of pieces, fed to the log's state machine."""

import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import msgspec
import numpy as np
import xarray as xr

from dx12lab._errors import InputError
from dx12lab._limits import check_limit
from dx12lab.io.log_lines import LineDecoder
from dx12lab.io.source import Source
from dx12lab.model.log import events
from dx12lab.model.log.machine import Machine

HEADER_KEY = re.compile(rb'"dx12lab_log"\s*:')
_NO_HEADER = 'Start the log with the line {"dx12lab_log": 1}.'

_CHUNK_BYTES = 1 << 17
_COMMENTS = (b"#", b"//")


class LogParser:
    """Takes whole lines of UTF-8. A header starts a new run, which replaces the last."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self._lines = 0
        self._decoder = LineDecoder(source)
        self._machine: Machine | None = None
        #: How many headers there were.
        self.runs = 0

    @property
    def event_count(self) -> int:
        return self._machine.event_count if self._machine else 0

    def feed(self, data: bytes, progress: Callable[[int], Any] = lambda count: None) -> None:
        start = self._skip_to_last_header(data)
        while start < len(data):
            end = data.find(b"\n", start + _CHUNK_BYTES) + 1 or len(data)
            self._feed_chunk(data[start:end])
            check_limit("rows", self.event_count, "The number of events", source=self._source.name)
            progress(end - start)
            start = end
        if self._machine and (unknown := self._machine.state.unknown_ids):
            self._source.notice(
                f"Lines about {next(iter(unknown))!r:.60} had no effect, since nothing live has "
                "that id. The table 'finding' lists every such id."
            )

    def capture(self, attrs: Mapping[str, Any] | None = None) -> xr.Dataset:
        if self._machine is None:
            raise self._headless()
        return self._machine.capture(attrs)

    def _skip_to_last_header(self, data: bytes) -> int:
        found = [match.start() for match in HEADER_KEY.finditer(data)]
        if not found:
            return 0
        # After a crash, the next run's header may continue a line that was cut short.
        line_start = data.rfind(b"\n", 0, found[-1]) + 1
        start = max(data.rfind(b"{", line_start, found[-1]), line_start)
        end = data.find(b"\n", start) + 1 or len(data)
        self._lines += data.count(b"\n", 0, start)
        self.runs += len(found)
        if self.runs == 1 and b'"op"' in data[:start]:
            self._source.notice(
                f"Ignored the events before the header, on line {self._lines + 1:,}."
            )
        try:
            self._machine = Machine(self._header(data[start:end]))
        except InputError as error:
            raise self._at_line(error, self._lines + 1) from None
        self._lines += data.count(b"\n", start, end)
        return end

    def _header(self, line: bytes) -> events.Header:
        fields = self._decoder.fields(line.strip())
        version = fields.get("dx12lab_log")
        if version not in (events.VERSION, str(events.VERSION)):
            newer = type(version) is int and version > events.VERSION
            raise InputError(
                f"The log is of version {version!r:.20}, and version {events.VERSION} is read here",
                remedy="Upgrade dx12lab." if newer else _NO_HEADER,
            )
        try:
            given = {key: value for key, value in fields.items() if value is not None}
            if given.get("heap_tier") in (1, 2):  # some JSON writers make it 2.0
                given["heap_tier"] = int(given["heap_tier"])
            return msgspec.convert(given, events.Header, strict=False)
        except msgspec.ValidationError as error:
            raise InputError(f"The header is wrong: {error}", remedy=_NO_HEADER) from None

    def _feed_chunk(self, chunk: bytes) -> None:
        if self._machine is None:
            if chunk.strip():
                raise self._headless()
            self._lines += chunk.count(b"\n")
            return
        ends = np.flatnonzero(np.frombuffer(chunk, np.uint8) == ord("\n"))
        count = len(ends) + (not chunk.endswith(b"\n"))
        longest = np.diff(ends, prepend=-1, append=len(chunk)).max()
        batch = self._decoder.many(chunk, longest)
        numbers: Any = range(self._lines + 1, self._lines + 1 + count)
        if len(batch) != count:
            decoded = dict(self._line_by_line(chunk))
            numbers, batch = list(decoded), list(decoded.values())
        self._lines += len(ends)
        first = self._machine.event_count
        try:
            self._machine.feed(batch)
        except InputError as error:
            raise self._at_line(error, numbers[self._machine.event_count - first]) from None

    def _line_by_line(self, chunk: bytes) -> Iterator[tuple[int, events.Event]]:
        for number, line in enumerate(map(bytes.strip, chunk.split(b"\n")), self._lines + 1):
            if line and not line.startswith(_COMMENTS):
                try:
                    yield number, self._decoder.one(line)
                except InputError as error:
                    raise self._at_line(error, number) from None

    def _headless(self) -> InputError:
        return self._at_line(
            InputError("The header of an event log is missing", remedy=_NO_HEADER), 1
        )

    def _at_line(self, error: InputError, number: int) -> InputError:
        return self._source.error(error.problem, place=f"line {number:,}", remedy=error.remedy)
