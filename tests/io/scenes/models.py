"""Small models and textures, built from the formats' specifications."""

import base64
import io
import json
import struct

import numpy as np
from PIL import Image

POSITIONS = np.array([[-1, 1, 0], [1, 1, 0], [-1, -1, 0], [1, -1, 0]], "<f4")
UVS = np.array([[0, 0], [1, 0], [0, 1], [1, 1]], "<f4")
INDICES = np.array([0, 2, 1, 1, 2, 3], "<u2")

OBJ = """# a square
mtllib square.mtl
v -1 1 0
v 1 1 0
v -1 -1 0
v 1 -1 0
vt 0 1
vt 1 1
vt 0 0
vt 1 0
vn 0 0 1
usemtl old brick
f 1/1/1 3/3/1 4/4/1 2/2/1
"""
MTL = "newmtl old brick\nKd 1 1 1\nmap_Kd colour.png\n"


def image(size=(64, 32), kind="PNG", colour=(200, 30, 30)):
    file = io.BytesIO()
    Image.new("RGB", size, colour).save(file, kind)
    return file.getvalue()


def dds(width, height, mips=1, *, code=b"DXT1", extension=None, masks=None, caps=0, texels=b""):
    """`masks` are flags, bits, red, green, blue and alpha; `extension` is the DX10 header."""
    flags, *masks = masks or (0x4, 0, 0, 0, 0, 0)
    start = struct.pack("<4s7I44x", b"DDS ", 124, 0x1007, height, width, 0, 0, mips)
    pixels = struct.pack("<2I4s5I", 32, flags, b"DX10" if extension else code, *masks)
    more = struct.pack("<5I", *extension) if extension else b""
    return start + pixels + struct.pack("<2I12x", 0x1000, caps) + more + texels


def data_uri(content):
    return "data:application/octet-stream;base64," + base64.b64encode(content).decode()


def gltf(uvs=UVS, **changes):
    """A square with one texture. Its buffer is embedded, and its image is colour.png."""
    arrays = POSITIONS, uvs, INDICES
    starts = np.cumsum([0, *(each.nbytes for each in arrays)]).tolist()
    uv_type = (
        {"componentType": 5126}
        if uvs.dtype.kind == "f"
        else {"componentType": 5123, "normalized": True}
    )
    primitive = {"attributes": {"POSITION": 0, "TEXCOORD_0": 1}, "indices": 2, "material": 0}
    return {
        "asset": {"version": "2.0"},
        "buffers": [
            {"uri": data_uri(b"".join(a.tobytes() for a in arrays)), "byteLength": starts[-1]}
        ],
        "bufferViews": [
            {"buffer": 0, "byteOffset": start, "byteLength": each.nbytes}
            for start, each in zip(starts, arrays, strict=False)
        ],
        "accessors": [
            {"bufferView": 0, "componentType": 5126, "count": 4, "type": "VEC3"},
            {"bufferView": 1, "count": 4, "type": "VEC2", **uv_type},
            {"bufferView": 2, "componentType": 5123, "count": 6, "type": "SCALAR"},
        ],
        "images": [{"uri": "colour.png"}],
        "textures": [{"source": 0}],
        "materials": [{"pbrMetallicRoughness": {"baseColorTexture": {"index": 0}}}],
        "meshes": [{"primitives": [primitive]}],
        "nodes": [{"mesh": 0}],
        "scenes": [{"nodes": [0]}],
    } | changes


def glb(picture):
    model = gltf(images=[{"bufferView": 3, "name": "packed"}])
    chunk = base64.b64decode(model["buffers"][0].pop("uri").partition(",")[2])
    model["bufferViews"].append({"buffer": 0, "byteOffset": len(chunk), "byteLength": len(picture)})
    text = json.dumps(model).encode()
    text, chunk = text + b" " * (-len(text) % 4), chunk + picture + b"\0" * (-len(picture) % 4)
    body = (
        struct.pack("<I4s", len(text), b"JSON")
        + text
        + struct.pack("<I4s", len(chunk), b"BIN")
        + chunk
    )
    return struct.pack("<4s2I", b"glTF", 2, 12 + len(body)) + body
