"""Remakes the stored examples: `python datasets/make.py [NAME ...]`.

`manifest.toml` names a recipe for each. A recipe is a function in `recipes/` that takes the
path to write. Those that copy a recording need the folder that DX12LAB_SHARED names.
"""

import pkgutil
import sys
from pathlib import Path

from dx12lab.examples import manifest


def main(names: list[str]) -> None:
    stored = {name: entry for name, entry in manifest().items() if "file" in entry}
    if unknown := set(names) - set(stored):
        sys.exit(
            f"No stored example is named {', '.join(unknown)}. Choose from: {', '.join(stored)}."
        )
    for name in names or stored:
        path = Path(__file__).parent / stored[name]["file"]
        pkgutil.resolve_name(f"recipes.{stored[name]['recipe']}")(path)
        print(f"{name}: {path.name}")


if __name__ == "__main__":
    main(sys.argv[1:])
