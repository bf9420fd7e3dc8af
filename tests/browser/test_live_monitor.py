import pytest

from dx12lab import Recorder
from dx12lab.d3d12 import ResourceDesc

pytestmark = pytest.mark.slow

MONITOR = """
import dx12lab
looks = []
class Counting(dx12lab.LiveMonitor):
    def refresh(self):
        looks.append(1)
        super().refresh()
view = Counting({path!r}, interval=0.05)
view
"""


class Program:
    """Appends to its log what was recorded since the last flush."""

    def __init__(self, path):
        self.path, self.recorder, self._written = path, Recorder(), 0
        path.write_text("")

    def flush(self, held_back=0):
        text = self.recorder.log()
        with self.path.open("a") as log:
            self._written += log.write(text[self._written : len(text) - held_back])


def test_it_watches_a_log_grow(lab, tmp_path):
    path = tmp_path / "memory.jsonl"
    lab.show(MONITOR.format(path=str(path)))
    lab.wait_for_text("Waiting for the first event")

    game = Program(path)
    recorder = game.recorder
    heap = recorder.create_heap("64 MiB", name="Meshes")
    for n in range(8):
        recorder.create_placed_resource(heap, f"{8 * n} MiB", "8 MiB", name=f"mesh {n}")
    game.flush(held_back=20)
    lab.wait_for_text("Following memory.jsonl: 8 events")
    lab.wait("model('heap_map_blocks').data.left.length === 7")
    game.flush()
    lab.wait("model('heap_map_blocks').data.left.length === 8")
    lab.wait("model('footprint').x_range.end === 9")
    lab.wait("model('footprint').below[0].visible && model('footprint_ticks').data.label.length")

    lab.page.get_by_role("button", name="Take snapshot").click()
    lab.wait_for_text("Since the snapshot: ")
    recorder.release("mesh 1")
    recorder.release("mesh 5")
    target = ResourceDesc.texture2d(2048, 2048, "R8G8B8A8_UNORM", flags="render_target")
    recorder.create_committed_resource(target, name="<b>shadows</b>")
    game.flush()
    lab.wait_for_text("Since the snapshot: +16 MiB of heaps")
    lab.wait("model('live_changes_rows').data.name.join() === '<b>shadows</b>,mesh 1,mesh 5'")
    lab.wait("model('live_fragmentation_samples').data.fragmentation.at(-1) === 0.5")

    lab.control("paused").click()
    lab.wait_for_text("Paused memory.jsonl: 12 events")
    looks = lab.python("len(looks)")
    recorder.present()
    game.flush()
    lab.page.wait_for_timeout(400)
    assert lab.python("len(looks)") == looks
    lab.control("paused").click()
    lab.wait_for_text("Following memory.jsonl: 13 events")

    with path.open("a") as log:
        log.write("nonsense\n")
    lab.wait_for_text("line 15: The line is not JSON")
    restarted = Program(path)
    restarted.recorder.create_heap("1 MiB")
    restarted.flush()
    lab.wait_for_text("Since the snapshot of an earlier run: -63 MiB")
    lab.wait("model('footprint').x_range.end === 1")
    assert not lab.page.locator(".dx12lab-error:visible").count()

    looks = lab.python("len(looks)", run="view.close()")
    lab.wait("plots().length === 0")
    lab.page.wait_for_timeout(300)
    assert lab.python("len(looks)") == looks


def test_it_stops_when_its_output_is_cleared(lab, tmp_path):
    lab.show(MONITOR.format(path=str(tmp_path)))
    lab.wait_for_python("len(looks) > 3")
    lab.command("notebook:clear-all-cell-outputs")
    lab.wait("plots().length === 0")
    looks = lab.python("len(looks)")
    lab.page.wait_for_timeout(400)
    assert lab.python("len(looks)") <= looks + 1  # one request may have been on its way
