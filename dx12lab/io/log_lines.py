"""Lines of an event log as events: many at a time where they are spelt exactly."""

import json
import unicodedata
from collections.abc import Callable
from typing import Any, Union

import msgspec

from dx12lab._errors import InputError
from dx12lab._limits import limit
from dx12lab.io.source import Source
from dx12lab.io.text import decode
from dx12lab.model.log.events import EVENTS, Event
from dx12lab.model.log.spelling import foreign_keys, spell_out

_NOT_EXACT = (msgspec.DecodeError, ValueError, RecursionError)
_MOST_FOREIGN_KEYS = 100


def _real(text: str) -> float | str:
    """1.07E+09 stays text, so that `spell_out` can tell that it has lost digits."""
    return text if "e" in text.lower() else float(text)


_ANY_JSON = msgspec.json.Decoder(float_hook=_real)


def is_json(line: bytes) -> bool:
    """Whether a line is whole, whatever it says."""
    try:
        _loads(line.decode(errors="replace"))
    except (ValueError, RecursionError):
        return False
    return True


class LineDecoder:
    """An unknown key may be another spelling, so it sends its line the slow way. Once it has
    proved to be the engine's own, the fast way learns to pass over it."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self._longest_name = limit("name_length")
        self._foreign: set[tuple[str, str]] = set()
        self._types = dict(EVENTS)
        self._exact = self._decoder()

    def many(self, lines: bytes, longest: int) -> list[Event]:
        """All the events, or none if any line needs `one`."""
        return self._quickly(self._exact.decode_lines, lines, longest) or []

    def one(self, line: bytes) -> Event:
        if (event := self._quickly(self._exact.decode, line, len(line))) is not None:
            return event
        fields = self.fields(line)
        event = spell_out(fields, self._source.notice)
        for op, key in foreign_keys(fields):
            if (op, key) not in self._foreign and len(self._foreign) < _MOST_FOREIGN_KEYS:
                self._pass_over(op, key)
        return event

    def fields(self, line: bytes) -> dict[str, Any]:
        """The JSON object on a line, with text that can be stored."""
        if isinstance(fields := self._quickly(_ANY_JSON.decode, line, len(line)), dict):
            return fields
        text, guessed = decode(b"    " + line)  # the spaces rule out a guess of UTF-16
        if guessed:
            self._source.notice("Some text is not UTF-8, and was read as Windows-1252.")
        try:
            fields = _loads(text)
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

    def _quickly(self, decoder: Callable[[bytes], Any], lines: bytes, longest: int) -> Any:
        """What `decoder` makes of lines that it takes and whose names need no cleaning, or None."""
        if longest > self._longest_name or (b"\\" in lines and b"\\u0000" in lines):
            return None
        try:
            decoded = decoder(lines)
            if lines.isascii() and (b"\\" not in lines or b"\\u" not in lines):
                return decoded
            text = msgspec.json.encode(decoded).decode(errors="replace")
        except _NOT_EXACT:
            return None
        return decoded if unicodedata.is_normalized("NFC", text) else None

    def _pass_over(self, op: str, key: str) -> None:
        self._foreign.add((op, key))
        if key.isascii() and key.isprintable() and not {*key} & {'"', "\\"}:  # msgspec's rule
            name = f"foreign_{len(self._foreign)}"
            field = (name, msgspec.Raw, msgspec.field(default=None, name=key))
            base = self._types[op]
            self._types[op] = msgspec.defstruct(op, [field], bases=(base,), tag=op, kw_only=True)  # type: ignore[assignment]
            self._exact = self._decoder()

    def _decoder(self) -> Any:
        return msgspec.json.Decoder(Union[tuple(self._types.values())])  # noqa: UP007


def _loads(text: str) -> Any:
    """Forgives what printf leaves: control characters, and a comma beside the last brace."""
    text = text.strip().removesuffix(",")
    if text.endswith("}"):
        text = text[:-1].rstrip().removesuffix(",") + "}"
    return json.loads(text, strict=False, parse_float=_real)
