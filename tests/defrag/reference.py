"""The twelve fragmented states on which the real D3D12MA's defragmenter was recorded."""

import io
import warnings

import pandas as pd

import dx12lab


class Case:
    def __init__(self, root, name):
        self.name, self.folder = name, root / name
        self.facts = pd.read_csv(root / "cases.csv", index_col="case").loc[name]
        self.runs = pd.read_csv(root / "results.csv").query("case == @name")

    def dump(self):
        with warnings.catch_warnings(action="ignore", category=dx12lab.InputWarning):
            return dx12lab.load(next(self.folder.glob("before.json*")))

    def replayed(self):
        history = dx12lab.load(self.folder / "history.csv.gz")
        return dx12lab.replay(history, block_size=int(self.facts["preferred_block_size"]))

    def block_order(self):
        order = pd.read_csv(self.folder / "block_order.csv")
        return (order["pool"] + "/" + order["block_id"].astype(str)).tolist()

    def with_true_alignments(self):
        """The state as a placement CSV would give it."""
        heaps = dx12lab.table(self.dump(), "heap").reset_index(drop=True)
        heaps = heaps.assign(heap=heaps["key"].str.rpartition("/")[2], heap_size=heaps["size"])
        rows = pd.read_csv(self.folder / "alignments.csv.gz", dtype=str)
        rows = heaps[["pool", "heap", "heap_size"]].merge(
            rows.rename(columns={"block_id": "heap"}).drop(columns="id"), how="left"
        )
        return dx12lab.load(io.BytesIO(rows.to_csv(index=False).encode()))

    def library_best(self):
        """Bytes emptied and bytes copied by the algorithm that ends smallest, then copies least."""
        runs = self.runs.query("max_bytes_per_pass == 0 and max_allocations_per_pass == 0")
        best = runs.sort_values(["final_nonempty_bytes", "bytes_moved"]).iloc[0]
        return int(self.facts["block_bytes"] - best["final_nonempty_bytes"]), best["bytes_moved"]


def cases(root):
    names = pd.read_csv(root / "cases.csv")["case"]
    return [Case(root, name) for name in names if (root / name).is_dir()]
