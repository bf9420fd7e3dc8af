"""`python -m tests.benchmarks [TOPIC ...]` runs benchmarks and prints a Markdown table."""

import importlib
import sys
from pathlib import Path


def row(result):
    times = "x" if result.baseline else f" {result.unit}"
    targets = [f"{target:g}{times}" if target else "" for target in (result.required, result.goal)]
    baseline = ratio = ""
    if result.baseline:
        baseline = f"{result.baseline_name}: {result.baseline:.4g} {result.unit}"
        ratio = f"{result.figure:.3g}x"
    verdict = "" if result.passed else " **missed**"
    cells = [result.work, f"{result.value:.4g} {result.unit}", baseline, ratio + verdict, *targets]
    return f"| {' | '.join(cells)} |"


def main(topics):
    known = sorted(path.stem[6:] for path in Path(__file__).parent.glob("bench_*.py"))
    if unknown := set(topics) - set(known):
        sys.exit(f"No benchmark named {', '.join(unknown)}. Choose from: {', '.join(known)}.")
    print("| Work | Measured | Baseline | Ratio | Required | Goal |\n|---|---|---|---|---|---|")
    missed = False
    for topic in topics or known:
        for result in importlib.import_module(f"tests.benchmarks.bench_{topic}").run():
            print(row(result), flush=True)
            missed |= not result.passed
    return int(missed)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
