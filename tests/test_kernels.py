import os
import subprocess
import sys

KERNEL = """
from dx12lab._kernels import kernel
from neighbour import VALUE

@kernel()
def value():
    return VALUE

print(value(), sum(value.stats.cache_hits.values()))
"""


def run(folder, value, **environment):
    (folder / "neighbour.py").write_text(f"VALUE = {value}")
    (folder / "main.py").write_text(KERNEL)
    inherited = {k: v for k, v in os.environ.items() if k != "NUMBA_CACHE_DIR"}
    command = [sys.executable, "-B", folder / "main.py"]
    return subprocess.check_output(command, text=True, env=inherited | environment).split()


def test_a_kernel_is_cached_until_a_neighbouring_file_changes(tmp_path):
    assert [run(tmp_path, value) for value in (1, 1, 2)] == [["1", "0"], ["1", "1"], ["2", "0"]]


def test_a_kernel_runs_where_no_cache_can_be_written(tmp_path):
    # A file in each folder's place stops even root, as permissions would not.
    blocked = tmp_path / "__pycache__"
    blocked.touch()
    homes = dict.fromkeys(("HOME", "XDG_CACHE_HOME", "LOCALAPPDATA"), str(blocked))
    assert run(tmp_path, 7, **homes) == ["7", "0"]
