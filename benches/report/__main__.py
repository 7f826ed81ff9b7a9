"""Measure fastiht beside its peers, print each table, and save the figures as JSON."""

import argparse
import json
import os
import platform
import secrets
import warnings
from importlib.metadata import version
from pathlib import Path

from benches.report import ablation, completion, designs, low_rank, onebit, process, sparse, survey
from benches.report.publish import markdown

# A section takes the options, and yields the heading of its table and then the rows.
SECTIONS = {
    section.__name__.replace("_", "-"): section
    for module in (sparse, low_rank, completion, onebit, designs, process, survey, ablation)
    for section in module.SECTIONS
}


def _merged(earlier, rows):
    """Return the ablation's rows, with the earlier ones of the families that were not run."""
    families = dict.fromkeys(row["Family"] for row in earlier + rows)
    return [
        row
        for family in families
        for row in [r for r in rows if r["Family"] == family] or earlier
        if row["Family"] == family
    ]


def main():
    parser = argparse.ArgumentParser(prog="python -m benches.report", description=__doc__)
    parser.add_argument("sections", nargs="*", help=f"any of {', '.join(SECTIONS)}; default all")
    parser.add_argument("--seed", type=int, default=secrets.randbelow(10**6), help="default fresh")
    parser.add_argument("--seeds", type=int, default=3, help="problems drawn for each timed row")
    parser.add_argument("--match", default="", help="a pattern for the survey's or ablation's rows")
    parser.add_argument("--alone", action="store_true", help="leave the peers out of the survey")
    parser.add_argument("--out", type=Path, default="report.json", help="keeps its other sections")
    options = parser.parse_args()
    if unknown := set(options.sections) - set(SECTIONS):
        parser.error(f"unknown sections: {', '.join(sorted(unknown))}")
    options.seeds = range(options.seed, options.seed + options.seeds)
    report = json.loads(options.out.read_bytes()) if options.out.exists() else {}
    run = {"seed": options.seed, "cores": os.cpu_count(), "python": platform.python_version()}
    run |= {name: version(name) for name in ("fastiht", "numpy", "numba")}
    warnings.simplefilter("ignore")
    for name in options.sections or SECTIONS:
        heading, rows = next(table := SECTIONS[name](options)), []
        print(f"\n## {name}, seed {options.seed}\n\n{SECTIONS[name].__doc__}\n")
        print(markdown(heading, ["---"] * len(heading)))
        for row in table:
            print(markdown(row), flush=True)
            rows.append(dict(zip(heading, row, strict=True)))
        if options.match and name == "ablation" and name in report:
            rows = _merged(report[name]["rows"], rows)
        if rows:  # a section that lacks its data leaves the earlier figures
            report[name] = run | {"rows": rows}
            text = json.dumps(report, ensure_ascii=False, indent=1, default=lambda n: n.item())
            options.out.write_text(text + "\n", encoding="utf-8")


if __name__ == "__main__":
    main()
