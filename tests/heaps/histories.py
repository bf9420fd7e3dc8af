"""Random histories in heaps so small that every byte can be followed."""

from hypothesis import strategies as st

from dx12lab.model.capture_schema import build_capture

EVENTS, HEAP_SIZES = 12, (40, 24, 9)


@st.composite
def placements(draw, most=14, heap_sizes=HEAP_SIZES, events=EVENTS):
    """Rows of (heap, offset, size, start, stop), some of them empty in space or in time."""
    rows = []
    for _ in range(draw(st.integers(0, most))):
        heap = draw(st.integers(0, len(heap_sizes) - 1))
        offset = draw(st.integers(0, heap_sizes[heap]))
        start = draw(st.integers(0, events))
        size = draw(st.integers(0, heap_sizes[heap] - offset))
        rows.append((heap, offset, size, start, draw(st.integers(start, events))))
    return rows


def history(rows, *, heap_sizes=HEAP_SIZES, events=EVENTS, resource=None, **tables):
    """A resource for each row. Ids are not positions, so that confusing them shows."""
    heap, offset, size, start, stop = ([row[field] for row in rows] for field in range(5))
    ids = [100 + 2 * index for index in range(len(rows))]
    lived = {"size": size, "start": start, "stop": stop}
    heaps = range(len(heap_sizes))
    return build_capture(
        {
            "segment": {"id": [7, 3], "name": ["L1", "L0"], "kind": ["video", "system"]},
            "heap": {
                "id": [50 - index for index in heaps],
                "size": heap_sizes,
                "key": [f"block {index}" for index in heaps],
                "segment": [(7, 3)[index % 2] for index in heaps],
            },
            "resource": {"id": ids, **lived, **(resource or {})},
            "placement": {
                "id": [id_ + 1 for id_ in ids],
                "resource": ids,
                "heap": [50 - index for index in heap],
                "offset": offset,
                **lived,
            },
            **tables,
        },
        events=events,
    )


def bytes_of(row):
    heap, offset, size, _, _ = row
    return {(heap, byte) for byte in range(offset, offset + size)}


def is_live(row, event):
    return row[3] <= event < row[4]
