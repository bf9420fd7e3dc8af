"""PIX captures (.wpix) are recognised, so that the refusal can say what to do instead."""

from typing import NoReturn

from dx12lab.io.source import Reader, Source


def recognise(source: Source) -> bool:
    # A timing capture is an SQLite database. A GPU capture has no published signature.
    timing = source.head.startswith(b"SQLite format 3\0") and b"ApiObjects" in source.head
    return timing or source.name.lower().removesuffix(".gz").endswith(".wpix")


def refuse(source: Source) -> NoReturn:
    raise source.error(
        "This is a PIX capture, which dx12lab cannot read: a timing capture does not say where "
        "in a heap a resource lies, and the format of a GPU capture is not published",
        remedy="Save the text of D3D12MA's BuildStatsString, add the logger that `dx12lab header` "
        "writes, or record an .rmv trace on an AMD GPU. On Windows, the PIX API can list a GPU "
        "capture's placed resources, for a CSV file with the columns heap, offset and size.",
    )


READER = Reader("pix", "PIX capture (recognised, but not read)", 15, recognise, refuse)
