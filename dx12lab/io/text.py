"""Bytes to text, whichever way the file was saved."""

import codecs
import re

from dx12lab._errors import InputError

# UTF-32 first: its little-endian mark begins with UTF-16's.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32-le"),
    (codecs.BOM_UTF32_BE, "utf-32-be"),
    (codecs.BOM_UTF16_LE, "utf-16-le"),
    (codecs.BOM_UTF16_BE, "utf-16-be"),
)
_NOT_UTF8 = re.compile("[\udc80-\udcff]")
# Windows-1252, which is Latin-1 wherever Latin-1 has a printable character.
_SINGLE_BYTES = {
    chr(0xDC00 + byte): bytes([byte]).decode("cp1252", "ignore") or chr(byte)
    for byte in range(0x80, 0x100)
}
# Accents rarely come three in a row or make a whole word. Shift-JIS kana start with 0x82 or 0x83.
_NOT_WESTERN = re.compile(
    "[^\0-\x7f]{3,}|(?<![A-Za-z])[\xa1-\u0192]{2}(?![A-Za-z])|[\u0192\u201a\x80-\x9f][^ ]+"
)


def garbled(text: str) -> str:
    """A stretch of text that was guessed to be Windows-1252, and does not look it; or ""."""
    match = _NOT_WESTERN.search(text)
    return match[0][:20] if match else ""


def check_encoding(encoding: str | None) -> None:
    try:
        if encoding is not None:
            b"text".decode(encoding, "replace")
    except (LookupError, TypeError, ValueError):
        raise InputError(
            f"There is no text encoding {encoding!r:.60}", remedy='Give one such as "cp1251".'
        ) from None


def wide_encoding(data: bytes) -> str | None:
    """The UTF-16 or UTF-32 encoding that a mark or the zero bytes of ASCII text reveal."""
    for mark, encoding in _MARKS:
        if data.startswith(mark):
            return encoding
    zeros = tuple(byte == 0 for byte in data[:4])
    return {
        (False, True, True, True): "utf-32-le",
        (True, True, True, False): "utf-32-be",
        (False, True, False, True): "utf-16-le",
        (True, False, True, False): "utf-16-be",
    }.get(zeros)  # type: ignore[arg-type]


def decode(data: bytes, encoding: str | None = None, *, partial: bool = False) -> tuple[str, bool]:
    """The text, and whether any of it had to be guessed to be Windows-1252.

    The guess is made byte by byte, since logs mix UTF-8 with whatever else was printed.
    `partial` says that the data may end in the middle of a character.
    """
    guessed = False
    # A mark wins, so that one `encoding` serves a mixture of files.
    encoding = wide_encoding(data) or (None if data.startswith(codecs.BOM_UTF8) else encoding)
    if encoding:
        text = data.decode(encoding, "replace")
        if len(data) % 2 and data.endswith(b"\0"):  # a narrow NUL after wide text
            text = text.removesuffix("\ufffd")
    else:
        text = codecs.utf_8_decode(data, "surrogateescape", not partial)[0]
        if not text.isascii():
            text, count = _NOT_UTF8.subn(lambda match: _SINGLE_BYTES[match[0]], text)
            guessed = count > 0
    return text.lstrip("\ufeff").rstrip("\0\x1a"), guessed
