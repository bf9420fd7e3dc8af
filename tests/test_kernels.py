import os
import shutil
import subprocess
import sys

import pytest

from tests.support import ROOT

KERNEL = """
from concurrent.futures import ThreadPoolExecutor
from dx12lab._kernels import kernel
from neighbour import VALUE

@kernel
def inner():
    return VALUE

@kernel
def value():
    return inner()

(result,) = set(ThreadPoolExecutor(4).map(lambda _: value(), range(4)))  # as `in_pieces` calls
print(result, sum(value.stats.cache_hits.values()))
"""
COMPILED, CACHED = ["7", "0"], ["7", "1"]


def run(folder, value=7, first="", **environment):
    (folder / "neighbour.py").write_text(f"VALUE = {value}")
    (folder / "main.py").write_text(first + KERNEL)
    os.utime(folder / "main.py", (10**9, 10**9))  # an older numba goes by the time, not the text
    inherited = {k: v for k, v in os.environ.items() if k != "NUMBA_CACHE_DIR"}
    command = [sys.executable, "-B", folder / "main.py"]
    return subprocess.check_output(command, text=True, env=inherited | environment).split()


def cached(folder, suffix):
    (path,) = folder.glob(f"__pycache__/*.value-*{suffix}")
    return path


def test_a_kernel_is_cached_until_a_neighbouring_file_changes(tmp_path):
    assert [run(tmp_path, value) for value in (7, 7, 2)] == [COMPILED, CACHED, ["2", "0"]]
    assert cached(tmp_path, ".nbc").exists()  # and the older one is gone


def test_an_upgrade_compiles_again_whichever_file_it_changed(tmp_path):
    for folder in ("site/dx12lab", "site/dx12lab-0.1.0.dist-info"):
        (tmp_path / folder).mkdir(parents=True)
    (tmp_path / "site/dx12lab/__init__.py").touch()
    for module in ("_kernels.py", "_progress.py"):
        shutil.copy(ROOT / "dx12lab" / module, tmp_path / "site/dx12lab")
    results = []
    for digest in "aab":
        (tmp_path / "site/dx12lab-0.1.0.dist-info/RECORD").write_text(f"dx12lab/far.py,{digest},1")
        results.append(run(tmp_path, PYTHONPATH=str(tmp_path / "site")))
    assert results == [COMPILED, CACHED, COMPILED]


def zeroed_code(content):
    """Still a sound pickle, so only a checksum can tell."""
    return content[:200] + bytes(600) + content[800:]


def test_a_damaged_cache_is_made_again(tmp_path):
    run(tmp_path)
    for suffix, damage in [
        (".nbi", lambda content: content[:20]),
        (".nbi", lambda _: b"garbage"),
        (".nbc", lambda _: b""),
        (".nbc", zeroed_code),
    ]:
        path = cached(tmp_path, suffix)
        path.write_bytes(damage(path.read_bytes()))
        assert run(tmp_path) == COMPILED
    assert run(tmp_path) == CACHED

    (path := cached(tmp_path, ".nbi")).unlink()
    path.mkdir()  # which can be neither read nor removed
    assert run(tmp_path) == COMPILED


def test_a_kernel_runs_on_a_full_disk(tmp_path):
    pytest.importorskip("resource")
    limit = "import resource\nresource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))"
    assert [run(tmp_path, first=limit) for _ in range(2)] == [COMPILED, COMPILED]


def test_a_kernel_runs_where_no_cache_can_be_written(tmp_path):
    # A file in each folder's place stops even root, as permissions would not.
    blocked = tmp_path / "__pycache__"
    blocked.touch()
    homes = dict.fromkeys(("HOME", "XDG_CACHE_HOME", "LOCALAPPDATA"), str(blocked))
    assert run(tmp_path, **homes) == COMPILED
