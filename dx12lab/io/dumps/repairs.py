"""Mending the known faults of the writers, after which a dump is JSON."""

import re

# An escaped backslash is matched too, so that a "u" after it is left alone.
_ESCAPE = re.compile(r"\\(?:\\|u(?=[0-9]{0,3}[K-P])[0-9K-P]{4})")
_LOWER_BY_TEN = str.maketrans("KLMNOP", "ABCDEF")
_NAMED_POOL = re.compile(r'"Name": "(\d+),(\s*)" - ": "((?:[^"\\]|\\.)*)""')
_BARE_VIRTUAL_BLOCK = re.compile(
    r'"TotalBytes"(\d+)"UnusedBytes"(\d+)"Allocations"(\d+)"UnusedRanges"\d+"Suballocations"'
    r"(\[[^\]]*\]?)"
)


def repaired(text: str) -> tuple[str, list[str]]:
    """The text with its faults mended and its lines where they were, and what was mended."""
    repairs = []
    if re.search(r"\\u[0-9]{0,3}[K-P]", text):
        mended = _ESCAPE.sub(lambda escape: escape[0].translate(_LOWER_BY_TEN), text)
        if mended != text:
            repairs.append("Repaired the \\u escapes that D3D12MA writes wrongly; names are exact.")
            text = mended
    if re.search('- ": "', text):  # `in` is slower, as the last character is a common one
        text, count = _NAMED_POOL.subn(r'"Name": "\1 - \3"\2', text)
        if count:
            repairs.append("Repaired a pool name, which D3D12MA 2.0.0 and VMA 3.0.0 write wrongly.")
    if bare := _BARE_VIRTUAL_BLOCK.match(text, 1):
        members = '{{"TotalBytes": {}, "UnusedBytes": {}, "Allocations": {}, "Suballocations": {}}}'
        text = members.format(*bare.groups()) + text[bare.end() :]
        repairs.append("Repaired the punctuation that D3D12MA 2.0 leaves out of a virtual block.")
    return text, repairs
