"""glTF 2.0 and GLB models, as a Scene."""

import re

from dx12lab.io.source import Loaded, Reader, Source

_KEYS = re.compile(r'"(asset|accessors|buffers|bufferViews|scenes)"\s*:\s*[\[{]')


def _recognise(source: Source) -> bool:
    is_json = source.head_text.lstrip().startswith("{")
    return source.head.startswith(b"glTF") or (is_json and bool(_KEYS.search(source.head_text)))


def _read(source: Source) -> Loaded:
    from dx12lab.io.scenes import gltf

    return gltf.read(source)


READER = Reader("gltf", "glTF or GLB model", 45, _recognise, _read)
