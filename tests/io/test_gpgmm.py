import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import dx12lab
from dx12lab import InputError, InputWarning
from dx12lab.heaps.peaks import live_bytes
from tests.io.trace_checks import damaged, loaded, loads_or_is_refused
from tests.support import KIB, MIB

BUFFER = {"Dimension": 1, "Alignment": 65536, "Width": 200}
TARGET = {"Dimension": 3, "Width": 500, "Height": 500, "Format": 28, "Flags": 1}


def block(key, size, **more):
    snapshot = {"SizeInBytes": size, "MemorySegmentGroup": 0} | more
    return {"name": "GPUMemoryBlock", "ph": "O", "id": key, "args": {"snapshot": snapshot}}


def allocation(key, heap, offset, size, method, resource, **more):
    snapshot = {"SizeInBytes": size, "HeapOffset": offset, "Method": method, "Resource": resource}
    snapshot |= {"ResourceHeap": {"id_ref": heap}} | more
    return {"name": "GPUMemoryAllocation", "ph": "O", "id": key, "args": {"snapshot": snapshot}}


def destroyed(event):
    return {"name": event["name"], "ph": "D", "id": event["id"]}


def trace(*events):
    timed = [{"ts": 100 + 2 * index} | event for index, event in enumerate(events)]
    return json.dumps({"traceEvents": timed}, indent=1)


UPLOAD = block("0x1", 4 * MIB, Heap={"SizeInBytes": 4 * MIB, "Properties": {"SizeInBytes": 2}})
SMALL = allocation("0xa", "0x1", 64 * KIB, 64 * KIB, 2, BUFFER)
EVENTS = [
    UPLOAD,
    SMALL,
    SMALL,
    {"name": "SlabMemoryAllocator", "ph": "B"},
    destroyed(SMALL),
    block("0x2", MIB, MemorySegmentGroup=1),
    allocation("0xa", "0x2", 2**64 - 1, MIB, 0, TARGET),
    allocation("0xb", "0x1", MIB, 256, 4, BUFFER, OffsetFromResource=512),
    destroyed(UPLOAD),
]


@pytest.mark.parametrize(
    "name", ["dawn_writebuffer", "directml_superresolution", "webnn_mobilenetv2"]
)
def test_real_traces_have_the_totals_counted_from_them(sample, name):
    path, expected = sample(f"gpgmm-trace/{name}.json")
    capture = loaded(path.read_bytes())
    buffers = capture.resource_kind == "buffer"
    last = dx12lab.snapshot(capture)
    found = {
        "heap_count": capture.sizes["heap"],
        "heap_bytes": capture.heap_size.sum(),
        "allocation_count": capture.sizes["placement"],
        "allocation_bytes": capture.placement_size.sum(),
        "requested_buffer_bytes": capture.resource_payload[buffers].sum(),
        "non_buffers": (~buffers).sum(),
        "peak_heap_bytes": live_bytes(capture, "heap").max(),
        "peak_allocation_bytes": live_bytes(capture, "placement").max(),
        "alive_at_end": last.sizes["heap"] + last.sizes["resource"],
    }
    assert {k: int(v) for k, v in found.items()} == {k: expected["recount"][k] for k in found}
    assert set(capture.heap_type.values) <= {"DEFAULT", "UPLOAD", "READBACK"}
    assert (capture.attrs["heap_tier"], capture.segment_kind[0]) == (2, "video")  # on UMA


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_each_method_of_allocation(encoding):
    capture = loaded(trace(*EVENTS).encode(encoding))
    assert capture.heap_kind.values.tolist() == ["explicit", "committed"]
    assert capture.heap_type.values.tolist() == ["UPLOAD", "unknown"]
    assert capture.heap_segment.values.tolist() == [0, 1]
    assert capture.resource_payload.values.tolist() == [200, 500 * 500 * 4, -1]
    assert capture.placement_offset.values.tolist() == [64 * KIB, 0, MIB + 512]
    assert capture.placement_start.values.tolist() == [1, 4, 5]
    assert capture.placement_stop.values.tolist() == [2, 7, 6]
    assert capture.event_ns.values.tolist() == [0, 2000, 8000, 10000, 12000, 14000, 16000]


def test_threads_may_write_out_of_order():
    capture = loaded(trace(SMALL | {"ts": 9}, UPLOAD | {"ts": 5}).encode())
    assert capture.placement_start.values.tolist() == [1]


def test_an_allocation_whose_heap_is_missing_stays_unplaced():
    with pytest.warns(InputWarning, match="heap of 1 allocation"):
        capture = loaded(trace(SMALL).encode())
    assert (capture.sizes["resource"], capture.sizes["placement"]) == (1, 0)


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        (trace(*EVENTS)[:-40], "no complete trace"),
        (trace({"name": "Heap", "ph": "O"}), "no GPGMM heaps"),
        (trace(block("0x1", -5)), r"traceEvents\[0\].*SizeInBytes"),
        (
            trace(UPLOAD, allocation("0xa", "0x1", 4 * MIB, 1, 2, BUFFER)),
            r"\[1\].*outside its heap",
        ),
        ('{"traceEvents": [{"args": ' + "[" * 1_000_000, "nested too deeply"),
    ],
    ids=lambda text: text[:20],
)
def test_refusals(text, problem):
    with pytest.raises(InputError, match=problem):
        loaded(text.encode())


@settings(max_examples=100)
@given(damaged(trace(*EVENTS).encode()))
def test_damaged_text(data):
    loads_or_is_refused(data, "gpgmm")


@settings(max_examples=200)
@given(st.randoms(), st.sampled_from([None, -1, 0, 3, 2**61, 2**63, 2**70, 1.5, "\0", [], {}]))
def test_any_value_anywhere_and_any_order(random, value):
    events = json.loads(json.dumps(random.sample(EVENTS, len(EVENTS))))
    holder = random.choice(events)
    while isinstance(holder[key := random.choice([*holder, *holder.keys() & {"args"}])], dict):
        holder = holder[key]
    holder[key] = value
    loads_or_is_refused(trace(*events).encode(), "gpgmm")
