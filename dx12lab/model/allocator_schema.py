"""The optional tables of a Capture that describe an allocator rather than Direct3D."""

from dx12lab.model.schema import Table, bits, boolean, byte_count, reference, text, word
from dx12lab.model.vocabulary import HEAP_FLAGS, HEAP_TYPES

_POOL = Table(
    "pool",
    "The settings of one of an allocator's pools, which may have no heaps yet",
    (
        text("name", "Its name, which is unique and is what heap_pool holds"),
        word("type", "D3D12_HEAP_TYPE of its heaps", HEAP_TYPES),
        reference("segment", "segment", "Memory that its heaps lie in"),
        bits("flags", "D3D12_HEAP_FLAGS of its heaps", HEAP_FLAGS),
        byte_count("block_size", "Largest heap that it creates"),
        boolean("custom", "The program created it; it is not one of the default pools"),
    ),
    optional=True,
)

ALLOCATOR_TABLES = (_POOL,)
