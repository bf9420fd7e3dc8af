"""The log of programs/small_engine.cpp, run against vkd3d (Debian's libvkd3d-dev)."""

import subprocess
import tempfile
from pathlib import Path

import dx12lab


def small_engine(path: Path) -> None:
    source = Path(__file__).parent.parent / "programs" / "small_engine.cpp"
    headers = (f"-I{Path(dx12lab.__file__).parent / 'include'}", "-I/usr/include/vkd3d")
    with tempfile.TemporaryDirectory() as folder:
        program = Path(folder) / "small_engine"
        libraries = ("-lvkd3d-utils", "-lvkd3d", "-pthread")
        subprocess.run(
            ["g++", "-std=c++17", *headers, source, *libraries, "-o", program], check=True
        )
        subprocess.run([program, path], check=True)
