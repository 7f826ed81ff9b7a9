"""Time every public call on shapes drawn from a seed, beside its best peer and its floor."""

import argparse
import re
import secrets
import statistics
import warnings
import zlib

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
    _summarize({name: timing for name, timing in timings.items() if timing.has_peer})


def _summarize(timings):
    if timings:
        mean = statistics.geometric_mean(timing.lead for timing in timings.values())
        behind = [name for name, timing in timings.items() if timing.is_matched and timing.lead < 1]
        print(f"\nGeometric mean over the {len(timings)} cells with a peer: {mean:.1f}×.")
        print(f"Slower than a peer that reaches the same loss: {'; '.join(behind) or 'none'}.")


if __name__ == "__main__":
    main()
