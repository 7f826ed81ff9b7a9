"""Draw the README's figure from the performance page: python -m benches.compare.chart"""

import re
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

from fastiht.datasets import WORKLOADS

DOCS = Path(__file__).parents[2] / "docs"
SOLVERS = {
    "fastiht": ("#0072B2", "o"),
    "skglm MCP": ("#009E73", "^"),
    "scikit-learn `orthogonal_mp`": ("#E69F00", "v"),
    "scikit-learn `OrthogonalMatchingPursuit`": ("#D55E00", "s"),
    "abess": ("#CC79A7", "D"),
}


def main():
    page = (DOCS / "performance.md").read_text(encoding="utf-8")
    figure, ax = plt.subplots(figsize=(8, 3.2), layout="constrained")
    for shift, (solver, (color, marker)) in enumerate(SOLVERS.items(), -2):
        cells = (re.search(rf"\| {name} \| {solver} \| ([\d.]+)", page) for name in WORKLOADS)
        times, rows = [float(cell[1]) for cell in cells], np.arange(len(WORKLOADS)) + shift / 12
        ax.plot(times, rows, marker, color=color, label=solver.replace("`", ""))
    labels = [f"{name}, {n} × {d}" for name, (n, d, _, _) in WORKLOADS.items()]
    ax.set_yticks(range(len(labels)), labels)
    ax.set(xscale="log", xlabel="time of one fit on two cores, ms", ylim=(len(labels) - 0.5, -0.5))
    ax.xaxis.set_major_formatter("{x:g}")
    ax.grid(axis="x", color="0.9")
    figure.legend(loc="outside upper center", ncols=3, frameon=False, fontsize="small")
    figure.savefig(DOCS / "images/peers.png", dpi=100)


if __name__ == "__main__":
    main()
