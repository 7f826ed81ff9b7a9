"""Rewrite the manual's tables and the README's figure from docs/report.json."""

import json
import re
from pathlib import Path

from fastiht.datasets import WORKLOADS

DOCS = Path(__file__).parents[2] / "docs"
# A comment names the section whose table follows it.
TABLE = re.compile(r"<!-- report: (\S+) -->\n\n(?:\|.*\n)*")
SOLVERS = {
    "fastiht": ("#0072B2", "o"),
    "skglm": ("#009E73", "^"),
    "`orthogonal_mp`": ("#E69F00", "v"),
    "`OrthogonalMatchingPursuit`": ("#D55E00", "s"),
    "abess": ("#CC79A7", "D"),
}


def markdown(*rows):
    """Return these rows of a table, with three digits for each figure."""

    def text(cell):
        return f"{float(f'{cell:.3g}'):g}" if isinstance(cell, float) else str(cell)

    return "\n".join(f"| {' | '.join('' if c is None else text(c) for c in row)} |" for row in rows)


def with_tables(page, report):
    """Return a page's text, with the report's tables in place of its own."""

    def table(match):
        rows = report[match[1]]["rows"]
        text = markdown(rows[0], ["---"] * len(rows[0]), *(row.values() for row in rows))
        return f"<!-- report: {match[1]} -->\n\n{text}\n"

    return TABLE.sub(table, page)


def draw(linear):
    import matplotlib.pyplot as plt

    figure, ax = plt.subplots(figsize=(8, 3.2), layout="constrained")
    for shift, (solver, (color, marker)) in enumerate(SOLVERS.items(), -2):
        times = [row["Time (ms)"] for row in linear if row["Solver"] == solver]
        places = [place + shift / 12 for place in range(len(WORKLOADS))]
        ax.plot(times, places, marker, color=color, label=solver.replace("`", ""))
    labels = [f"{name}, {n} × {d}" for name, (n, d, _, _) in WORKLOADS.items()]
    ax.set_yticks(range(len(labels)), labels)
    ax.set(xscale="log", xlabel="time of one fit on two cores, ms", ylim=(len(labels) - 0.5, -0.5))
    ax.xaxis.set_major_formatter("{x:g}")
    ax.grid(axis="x", color="0.9")
    figure.legend(loc="outside upper center", ncols=3, frameon=False, fontsize="small")
    figure.savefig(DOCS / "images/peers.png", dpi=100)


if __name__ == "__main__":
    report = json.loads((DOCS / "report.json").read_bytes())
    for path in DOCS.glob("*.md"):
        path.write_text(with_tables(path.read_text(encoding="utf-8"), report), encoding="utf-8")
    draw(report["linear"]["rows"])
