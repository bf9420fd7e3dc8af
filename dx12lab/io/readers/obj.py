"""Wavefront OBJ models, as a Scene."""

import re

from dx12lab.io.source import Loaded, Reader, Source

_VERTEX = re.compile(r"(?:\A|[\r\n])[ \t]*v(?:[ \t]+[-+.\d][\w.,+-]*){3}", re.IGNORECASE)


def _read(source: Source) -> Loaded:
    from dx12lab.io.scenes import obj

    return obj.read(source)


READER = Reader("obj", "OBJ model", 45, lambda file: bool(_VERTEX.search(file.head_text)), _read)
