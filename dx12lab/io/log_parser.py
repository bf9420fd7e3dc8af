"""The text of an event log, in any number of pieces, fed to the log's state machine."""

import json
import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import msgspec
import numpy as np
import xarray as xr

from dx12lab._errors import InputError
from dx12lab._limits import check_limit, limit
from dx12lab.io.source import Source
from dx12lab.io.text import decode
from dx12lab.model.log import events
from dx12lab.model.log.machine import Machine
from dx12lab.model.log.spelling import spell_out

HEADER_KEY = re.compile(rb'"dx12lab_log"\s*:')
NO_HEADER = 'Start the log with the line {"dx12lab_log": 1}.'

_CHUNK_BYTES = 1 << 19
_DECODER = msgspec.json.Decoder(events.AnyEvent)
_NOT_EXACT = (msgspec.DecodeError, ValueError, RecursionError)
_COMMENTS = (b"#", b"//")


class LogParser:
    """Takes whole lines of UTF-8. A header starts a new run, and what came before is dropped.

    Lines that are spelt exactly are decoded many at a time; the others, one by one.
    """

    def __init__(self, source: Source) -> None:
        self._source = source
        self._lines = 0
        self._longest_name = limit("name_length")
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

    def capture(self, attrs: Mapping[str, Any] | None = None) -> xr.Dataset:
        if self._machine is None:
            raise self._source.error("The log has no header", place="line 1", remedy=NO_HEADER)
        return self._machine.capture(attrs)

    def _skip_to_last_header(self, data: bytes) -> int:
        found = [match.start() for match in HEADER_KEY.finditer(data)]
        if not found:
            return 0
        # After a crash, the next run's header may continue a line that was cut short.
        line_start = data.rfind(b"\n", 0, found[-1]) + 1
        start = max(data.rfind(b"{", line_start, found[-1]), line_start)
        end = data.find(b"\n", start) + 1 or len(data)
        self._lines += data.count(b"\n", 0, start) + 1
        self.runs += len(found)
        if self.runs > 1:
            self._source.notice("The log holds several runs of the program; the last was read.")
        elif b'"op"' in data[:start]:
            self._source.notice(f"Ignored the events before the header, on line {self._lines:,}.")
        try:
            self._machine = Machine(self._header(data[start:end]))
        except InputError as error:
            raise self._at_line(error, self._lines) from None
        return end

    def _header(self, line: bytes) -> events.Header:
        fields = self._object(line)
        version = fields.get("dx12lab_log")
        if type(version) is not int or version != events.VERSION:
            newer = type(version) is int and version > events.VERSION
            raise InputError(
                f"The log is of version {version!r:.20}, and version {events.VERSION} is read here",
                remedy="Upgrade dx12lab." if newer else NO_HEADER,
            )
        try:
            given = {key: value for key, value in fields.items() if value is not None}
            return msgspec.convert(given, events.Header, strict=False)
        except msgspec.ValidationError as error:
            raise InputError(f"The header is wrong: {error}", remedy=NO_HEADER) from None

    def _feed_chunk(self, chunk: bytes) -> None:
        ends = np.flatnonzero(np.frombuffer(chunk, np.uint8) == ord("\n"))
        count = len(ends) + (not chunk.endswith(b"\n"))
        longest = np.diff(ends, prepend=-1, append=len(chunk)).max()
        if longest <= self._longest_name and b"\\u0000" not in chunk:
            try:
                batch = _DECODER.decode_lines(chunk)
            except _NOT_EXACT:
                batch = []
        else:
            batch = []
        numbers: Any = range(self._lines + 1, self._lines + 1 + count)
        if len(batch) != count:
            decoded = dict(self._line_by_line(chunk))
            numbers, batch = list(decoded), list(decoded.values())
        self._lines += count
        if self._machine is None:
            if batch:
                raise self._at_line(InputError("The log has no header", remedy=NO_HEADER), 1)
            return
        first = self._machine.event_count
        try:
            self._machine.feed(batch)
        except InputError as error:
            raise self._at_line(error, numbers[self._machine.event_count - first]) from None

    def _line_by_line(self, chunk: bytes) -> Iterator[tuple[int, events.Event]]:
        for number, line in enumerate(map(bytes.strip, chunk.split(b"\n")), self._lines + 1):
            if line and not line.startswith(_COMMENTS):
                try:
                    yield number, self._event(line)
                except InputError as error:
                    raise self._at_line(error, number) from None

    def _event(self, line: bytes) -> events.Event:
        if len(line) <= self._longest_name and b"\\u0000" not in line:
            try:
                return _DECODER.decode(line)
            except _NOT_EXACT:
                pass
        return spell_out(self._object(line), self._source.notice)

    def _object(self, line: bytes) -> dict[str, Any]:
        text, guessed = decode(b"    " + line)  # the spaces rule out a guess of UTF-16
        if guessed:
            self._source.notice("Some text is not UTF-8, and was read as Windows-1252.")
        try:
            fields = json.loads(text.strip().removesuffix(","), strict=False)
        except (ValueError, RecursionError) as error:
            raise InputError(
                f"The line is not JSON ({getattr(error, 'msg', 'too long or too deep')}): "
                f"{text.strip()[:80]!r}",
                remedy="Write one object on each line, under a lock if there are several threads, "
                'and escape " and \\ in names.',
            ) from None
        if not isinstance(fields, dict):
            raise InputError("The line is not a JSON object", remedy='Write {"op": ...}.')
        texts = [key for key, value in fields.items() if isinstance(value, str)]
        cleaned = self._source.clean_names(fields[key] for key in texts)
        return fields | dict(zip(texts, cleaned, strict=True))

    def _at_line(self, error: InputError, number: int) -> InputError:
        return self._source.error(error.problem, place=f"line {number:,}", remedy=error.remedy)
