"""Print fastiht's time, loss and error beside those of its peers and of the reference."""

import argparse
import os
import secrets
import warnings

from benches.compare import answers, designs, kernels, low_rank, models, onebit, process, speed

SECTIONS = {
    "linear": speed.linear,
    "nonlinear": speed.nonlinear,
    "iht": speed.thresholding,
    "sweep": kernels.sweep,
    "memory": kernels.memory,
    "recovery": answers.recovery,
    "real": answers.real_data,
    "models": models.speed,
    "choice": models.choice,
    "held-out": models.held_out,
    "sensing": low_rank.sensing,
    "conditioning": low_rank.conditioning,
    "svd": low_rank.svd,
    "completion": low_rank.completion,
    "signs": onebit.accuracy,
    "signs-speed": onebit.speed,
    "million": onebit.million,
    "sparse": designs.sparse,
    "operators": designs.operators,
    "files": designs.files,
    "dask": designs.dask,
    "scaling": designs.scaling,
    "start-up": process.start_up,
    "endurance": process.endurance,
}


def main():
    parser = argparse.ArgumentParser(prog="python -m benches.compare", description=__doc__)
    parser.add_argument("sections", nargs="*", help=f"any of {', '.join(SECTIONS)}; default all")
    parser.add_argument("--seed", type=int, help="the first seed; a fresh one by default")
    parser.add_argument("--seeds", type=int, default=3, help="problems drawn for each timed row")
    options = parser.parse_args()
    if unknown := set(options.sections) - set(SECTIONS):
        parser.error(f"unknown sections: {', '.join(sorted(unknown))}")
    first = secrets.randbelow(10**6) if options.seed is None else options.seed
    print(f"Seeds from {first}, on {os.cpu_count()} cores.")
    warnings.simplefilter("ignore")
    for name in options.sections or SECTIONS:
        print(f"\n## {name}\n\n{SECTIONS[name].__doc__}\n")
        SECTIONS[name](range(first, first + options.seeds))


if __name__ == "__main__":
    main()
