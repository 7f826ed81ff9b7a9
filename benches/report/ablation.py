"""What each heuristic buys: the hard problems again, with that one switched off."""

import re
import zlib
from collections import defaultdict
from math import inf
from unittest import mock

import numpy as np
from threadpoolctl import threadpool_limits

import fastiht
from benches.problems import relative_error
from benches.report import hard
from benches.timing import seconds
from fastiht._solvers.low_rank.factors import Preconditioner


def _without_coverage(at, damping, _):
    return Preconditioner(at, damping, None)


# For each family of problems: a heuristic, and the name in the package and the value that end it.
SWITCHES = {
    hard.subset: {
        "the whole further search": ("subset.working_set.find_near_ties", lambda *_: None),
        "perturbations": ("subset.local_search._PATIENCE", 0),
        "the beam": ("subset.local_search._BEAM_WIDTH", 1),
        "overfilling": ("subset.local_search.SURPLUS", ()),
        "entrants by a smaller model": ("subset.local_search._ENTRANTS", 0),
        "a wider block for the search": ("subset.working_set.SEARCH_ENTRIES", 0),
        "carrying rivals on": ("subset.working_set._CARRIED", -inf),
        "a full search when rows are few": ("subset.near_ties._CROWDED", inf),
        "probes": ("subset.shortlist._probes", lambda *_: None),
        "the descent by QR": ("subset.finish.is_unresolved", lambda *_: False),
        "the tempered start": ("losses.base.Loss.tempered", None),
        "several spectral anchors": ("subset.spectral._ANCHORS", 1),
    },
    hard.workloads: {
        "the brief search": ("subset.local_search._BRIEF_SHARE", inf),
        "discounting echoes": ("subset.shortlist._without_echoes", np.abs),
        "the entry level": ("subset.working_set.entry_level", lambda *_: 0.0),
        "gathering a small X whole": ("subset.working_set._SMALL_ENTRIES", 0),
        "entering by blocks": ("subset.tableau._BLOCKED_ENTRY", inf),
        "a sparse Gram matrix": ("subset.working_set._LARGEST_GRAM", 0),
    },
    hard.path: {
        "growing by stages": ("path.growth._FIRST_STAGE", inf),
        "a shorter search for likelihoods": ("subset.local_search._LIKELIHOOD_SHARE", 1),
    },
    hard.matrix_free: {
        "gathering on near ties": ("matrix_free.escalation._CHEAP_COLUMNS", 0),
        "gathering on neighbours": ("matrix_free.conjugate._NEIGHBOUR", inf),
        "remembering columns": ("_views.remembered._MOST_ENTRIES", 0),
    },
    hard.low_rank: {
        "strong directions first": ("low_rank.objective._SHARE", 0),
        "clipped slopes": ("_views.entries._CLIP", inf),
        "scaling by coverage": ("low_rank.objective.Preconditioner", _without_coverage),
        "bold steps": ("low_rank.quasi_newton._BOLDNESS", 1),
        "an orthogonal gradient to stop": ("low_rank.descent._MOST_MOVABLE", 0),
        "the measured curvature": ("low_rank.descent._NEAR", 0),
        "allowing for the mean": ("low_rank.metric._STIFF_MEAN", inf),
        "rescaling lines": ("low_rank.metric._UNEQUAL_LINES", inf),
        "weighting single entries": ("low_rank.metric._UNEQUAL_ENTRIES", inf),
        "a start with rank to spare": ("low_rank.sensing._SPARE_RANK", 0),
        "an early fallback": ("low_rank.separation._RECEDED", inf),
        "the tempered start": ("losses.base.Loss.tempered", None),
    },
    hard.completion: {
        "least squares first": ("low_rank.completion._HALVING", 1),
        "a low first noise": ("low_rank.variational._LEAST_FIRST_NOISE", 0.5),
        "more first factors for tables": ("low_rank.variational._CHEAP", 0),
        "factors past the rank": ("low_rank.variational._SPARE_FACTORS", 0),
        "waiting for the noise": ("low_rank.variational._NOISE_WEIGHT", 0),
        "growing before it settles": ("low_rank.variational._SLOW", 0),
        "each row's own noise": ("low_rank.noise._ROW_PRIOR", 1e9),
    },
    hard.posterior: {
        "probes": ("posterior.sign_recovery.PROBES", 0),
        "evening out rows": ("_views.signed._DISPROPORTION", inf),
        "allowing for a shared factor": ("posterior.sign_recovery._MEDIAN_SIZE", 1e-9),
        "keeping doubtful columns": ("posterior.sign_recovery._UNCLEAR", inf),
        "stopping when the mean rests": ("posterior.sign_recovery._UNMOVED", 0),
        "dropping hopeless columns at once": ("posterior.sign_recovery._HOPELESS", -inf),
        "shorter later updates": ("posterior.propagation._DECAY", 1),
        "a tight prior for newcomers": ("posterior.propagation._NEWCOMER", 0),
        "skipping far rows": ("posterior.propagation._FAR", inf),
    },
    hard.thresholding: {
        "forecasts": ("thresholding.sparse._FORECAST_ENTRIES", inf),
        "recalling earlier passes": ("thresholding.rank._RECALL_ENTRIES", inf),
    },
}


def without(name, value):
    root = "fastiht." if name.startswith(("losses", "_views")) else "fastiht._solvers."
    return mock.patch(root + name, value)


def ablation(options):
    """Each figure is that without the heuristic over that with it, on one thread."""
    yield "Family", "Without", "Cases", "Worse", "Better", "Error", "Sweeps", "Time", "Slowest kind"
    for family, switches in SWITCHES.items():
        label = family.__name__.replace("_", " ")
        chosen = {n: s for n, s in switches.items() if re.search(options.match, f"{label}: {n}")}
        generator = np.random.default_rng([options.seed, zlib.crc32(label.encode())])
        runs, kinds = defaultdict(list), []
        with fastiht.threads(1), threadpool_limits(1):
            for kind, call, truth in family(generator) if chosen else ():
                call()  # this compiles, and brings X into the cache as it will be for the others
                kinds.append(kind)
                spend = 0.2 if family in (hard.workloads, hard.thresholding) else 1e-9
                whole = _run(call, truth, spend)
                for name, switch in chosen.items():
                    with without(*switch):
                        runs[name].append(_run(call, truth, spend) / whole)
        for name, ratios in runs.items():
            loss, error, sweeps, time = np.log(ratios).T
            by_kind = {kind: time[np.equal(kinds, kind)].mean() for kind in kinds}
            slowest = max(by_kind, key=by_kind.get)
            counts = len(kinds), np.sum(loss > 1e-3), np.sum(loss < -1e-3)
            means = np.exp([np.nanmean(error), sweeps.mean(), time.mean()])
            yield label, name, *counts, *means, f"{slowest}, {np.exp(by_kind[slowest]):.2f}"


def _run(call, truth, spend):
    """Return the loss, error, sweeps and time. Floors keep rounding out of a ratio."""
    spent, result = seconds(call, spend, 0)
    scored = truth is not None and ~np.isnan(truth)
    error = np.nan if truth is None else relative_error(result.coef[scored], truth[scored])
    return np.array([result.loss + 1e-12, error + 1e-3, result.n_sweeps, spent])


SECTIONS = [ablation]
