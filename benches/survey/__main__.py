"""Time every public call on shapes drawn from a seed, beside its best peer and its floor."""

import argparse
import re
import secrets
import statistics
import warnings
import zlib
from collections import defaultdict

import numpy as np

from benches.measure import header, row
from benches.survey import sparse, storage, unshared
from benches.survey.timing import COLUMNS, measure

CELLS = sparse.CELLS | storage.CELLS | unshared.CELLS


def main():
    parser = argparse.ArgumentParser(prog="python -m benches.survey", description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="run the cells whose names match")
    parser.add_argument("--seed", type=int, default=secrets.randbelow(10**6), help="default fresh")
    parser.add_argument("--alone", action="store_true", help="leave out the peers")
    options = parser.parse_args()
    print(f"Seed {options.seed}.\n")
    warnings.simplefilter("ignore")
    header("Cell", *COLUMNS)
    timings = {}
    for name in filter(re.compile(options.pattern).search, CELLS):
        generator = np.random.default_rng([options.seed, zlib.crc32(name.encode())])
        cell = CELLS[name](generator)
        timings[name] = measure(cell._replace(peers=dict) if options.alone else cell)
        row(name, *timings[name].cells())
        del cell
    _summarize(timings)


def _summarize(timings):
    print()
    header("Cells", "Count", "× floor", "Lead over a peer", "Least", "Lead over the reference")
    groups = defaultdict(list)
    for name, timing in timings.items():
        groups[name.partition(":")[0]].append(timing)
    for name, group in [*groups.items(), ("All", list(timings.values()))]:
        leads = [timing.lead for timing in group if timing.has_peer]
        others = [timing.lead for timing in group if timing.peer and not timing.has_peer]
        floors = [timing.over_floor for timing in group if timing.floor]
        row(name, len(group), _mean(floors), _mean(leads), min(leads, default=""), _mean(others))
    behind = [name for name, t in timings.items() if t.has_peer and t.is_matched and t.lead < 1]
    print(f"\nSlower than a peer that reaches the same loss: {'; '.join(behind) or 'none'}.")
    beaten = [name for name, timing in timings.items() if timing.is_beaten]
    print(f"Some peer reaches a lower loss: {'; '.join(beaten) or 'none'}.")


def _mean(ratios):
    return statistics.geometric_mean(ratios) if ratios else ""


if __name__ == "__main__":
    main()
