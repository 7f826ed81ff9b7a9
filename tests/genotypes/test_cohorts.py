"""Views, several file sets, and a fit that meets other genotypes than its own."""

import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import Ridge
from sklearn.model_selection import cross_val_score, train_test_split
from sklearn.pipeline import make_pipeline

import fastiht
from fastiht import IHTClassifier, IHTRegressor, onebit, read_plink, solve_sparse
from tests import truth

N, D = 150, 24
GENERATOR = np.random.default_rng(0)
CALLS = np.where(GENERATOR.random((N, D)) < 0.04, np.nan, GENERATOR.binomial(2, 0.4, (N, D)))
ENTRIES = truth.imputed(CALLS)
TRAIT = ENTRIES[:, [5, 9]] @ [2, -1.5]
VARIANTS = [f"{1 + j // 12} rs{j} 0 {100 + j % 12} A G" for j in range(D)]


@pytest.fixture(scope="module")
def write(tmp_path_factory):
    def write_set(calls=CALLS, variants=VARIANTS, ids="s{}", trait=TRAIT):
        stem = tmp_path_factory.mktemp("cohort") / "set"
        stem.with_suffix(".bed").write_bytes(
            b"\x6c\x1b\x01" + truth.pack_genotypes(calls).tobytes()
        )
        stem.with_suffix(".bim").write_text("\n".join(variants))
        samples = (f"f{i // 3} {ids.format(i + 1)} 0 0 1 {trait[i]}\n" for i in range(len(calls)))
        stem.with_suffix(".fam").write_text("".join(samples))
        return stem

    return write_set


@pytest.fixture(scope="module")
def X(write):
    return read_plink(write())


def keys(size):
    positions = st.lists(st.integers(-size, size - 1))
    masks = st.lists(st.booleans(), min_size=size, max_size=size)
    return st.slices(size) | positions | masks.map(np.array)


@given(rows=keys(N), columns=keys(D))
def test_a_view_is_what_numpy_would_index(X, rows, columns):
    expected = ENTRIES[rows][:, columns]
    for view in (
        X[rows, columns],
        X[rows][:, columns],
        pickle.loads(pickle.dumps(X[rows, columns])),
    ):
        assert_allclose(view.toarray(), expected)
        assert_allclose(view.adjoint(TRAIT[rows]), TRAIT[rows] @ expected, atol=1e-9)
        assert_array_equal(view.phenotype, TRAIT[rows])
        assert_array_equal(view.sample_ids, X.sample_ids[rows])
        assert_array_equal(view.positions, (100 + np.arange(D) % 12)[columns])


@pytest.mark.parametrize("key", [N, [0.5], "s1", np.ones(3, bool), [[0]], (0, 0, 0), (0, -D - 1)])
def test_a_bad_index(X, key):
    with pytest.raises(IndexError, match=r"samples|variants|2 dimensions"):
        X[key]


def test_splits_and_pipelines(X):
    train, test, y, held_out = train_test_split(X, pd.Series(TRAIT, X.sample_ids), random_state=0)
    assert_allclose(IHTRegressor(2).fit(train, y).predict(test), held_out, atol=1e-9)
    pipeline = make_pipeline(IHTRegressor(2), Ridge(1e-9))
    assert_allclose(cross_val_score(pipeline, X, pd.Series(TRAIT)), 1)


def test_several_file_sets_are_one(write, X):
    unknown = np.full(N, -9)
    parts = [write(CALLS[:, :7], VARIANTS[:7], trait=unknown), write(CALLS[:, 7:], VARIANTS[7:])]
    joined = read_plink(parts)
    assert_array_equal(joined.toarray(), X.toarray())
    assert_array_equal(joined.chromosomes, ["1"] * 12 + ["2"] * 12)
    fit = solve_sparse(joined, joined.phenotype, 2)
    assert fit.feature_names[fit.support].tolist() == ["rs5", "rs9"]
    for other, message in [
        (write(CALLS[:-1]), "has 149 samples, but"),
        (write(ids="t{}"), "sample 1 is f0 t1 in"),
        (write(trait=TRAIT + 1), "another phenotype"),
    ]:
        with pytest.raises(ValueError, match=message):
            read_plink([*parts, other])
    with pytest.raises(ValueError, match="empty list"):
        read_plink([])


FITS = {
    "solve_sparse": lambda X: solve_sparse(X, TRAIT, 2).predict,
    "complex": lambda X: solve_sparse(X, TRAIT * 1j, 2).predict,
    "iht": lambda X: fastiht.iht(X, TRAIT, 2).predict,
    "path": lambda X: fastiht.sparse_path(X, TRAIT, 2)[2].predict,
    "low rank": lambda X: fastiht.solve_low_rank(X, TRAIT, 1, shape=(4, 6)).predict,
    "recover": lambda X: onebit.recover(X, TRAIT > 0).linear_predictor,
    "passive": lambda X: onebit.passive(X, TRAIT > 0).linear_predictor,
    "transform": lambda X: IHTRegressor(2).fit(X, TRAIT).transform,
    "classifier": lambda X: IHTClassifier(2).fit(X, TRAIT > 0).decision_function,
}


@pytest.mark.parametrize("fit", FITS)
@pytest.mark.parametrize("name", ["rs", "."])
def test_variants_are_matched_and_flipped(write, fit, name):
    named = [v if name == "rs" else v.replace(f"rs{j}", ".") for j, v in enumerate(VARIANTS)]
    first = read_plink(write(variants=named))
    flipped = np.arange(D) % 4 == 1
    others = [
        f"chr{variant.replace('A G', 'g a') if flip else variant}"
        for variant, flip in zip(named, flipped, strict=True)
    ]
    calls = np.column_stack([np.where(flipped, 2 - CALLS, CALLS), CALLS[:, 0]])
    second = read_plink(write(calls[:, ::-1], [*others, "1 . 0 105 T G"][::-1]))
    predict = FITS[fit](first)
    assert_allclose(predict(second), predict(first), atol=1e-9)


def test_absent_variants_are_named_and_others_are_not_needed(write, X):
    fit = solve_sparse(X, TRAIT, 2)
    assert_allclose(fit.predict(X[:9, [9, 5]]), TRAIT[:9], atol=1e-9)
    with pytest.raises(ValueError, match=r"lacks 1 of the fit's 2 variants: rs9 \(1:109 A/G\)"):
        fit.predict(X[:, :9])
    with pytest.raises(ValueError, match=r"lacks 2 .*strand"):
        fit.predict(read_plink(write(variants=[v.replace("A G", "T C") for v in VARIANTS])))


@pytest.mark.parametrize(
    ("alleles", "call", "copies"),
    [("0 G", 0, 0), ("0 A", 0, 2), ("A 0", 2, 2), (". a", 0, 2), ("0 0", np.nan, None)],
)
def test_a_variant_that_is_monomorphic_or_uncalled(write, X, alleles, call, copies):
    calls, variants = np.column_stack([np.full(N, call), CALLS[:, 9]]), [VARIANTS[5], VARIANTS[9]]
    other = read_plink(write(calls, [variants[0].replace("A G", alleles), variants[1]]))
    expected = 2 * (ENTRIES[:, 5].mean() if copies is None else copies) - 1.5 * ENTRIES[:, 9]
    assert_allclose(solve_sparse(X, TRAIT, 2).predict(other), expected, atol=1e-9)


@pytest.mark.parametrize("position", [0, 1])
def test_ids_decide_where_positions_cannot(write, position):
    X = read_plink(write(variants=[f"1 v{j} 0 {position} 1 2" for j in range(D)]))
    fit = solve_sparse(X, TRAIT, 2)
    assert_allclose(fit.predict(X[:, ::-1]), TRAIT, atol=1e-9)
    with pytest.raises(ValueError, match="lacks 2"):
        fit.predict(X[:, [3]])
    X = read_plink(write(variants=[f"1 . 0 {position} 1 2"] * D))
    assert_allclose(solve_sparse(X, TRAIT, 2).predict(X[::-1]), TRAIT[::-1], atol=1e-9)
    with pytest.raises(ValueError, match="several variants"):
        solve_sparse(X, TRAIT, 2).predict(X[:, 1:])


@pytest.mark.parametrize("ids", ["s{}", "{}", "{:04}"])
@pytest.mark.parametrize("term", ["y", "sample_weight", "offset", "covariates"])
@pytest.mark.parametrize("fit", [lambda X, **t: solve_sparse(X, k=2, **t), IHTRegressor(2).fit])
def test_an_index_of_sample_ids_must_follow_the_samples(write, ids, term, fit):
    X = read_plink(write(ids=ids))
    index = X.sample_ids if ids == "s{}" else X.sample_ids.astype(int)  # as read_csv gives them
    values = TRAIT if term == "y" else np.ones(N)
    for labels in (None, index, [X.family_ids, index]):
        series = pd.Series(values, labels)
        fitted = fit(X, **{"y": TRAIT, term: series})
        assert getattr(fitted, "result_", fitted).support.tolist() == [5, 9]
        if labels is not None:
            with pytest.raises(ValueError, match=f"X and {term} have different indexes"):
                fit(X, **{"y": TRAIT, term: series[::-1]})
            with pytest.raises(ValueError, match="different indexes"):
                fit(X[:50], **{"y": TRAIT[:50], term: series.iloc[50:100]})


def test_whole_numbers_as_ids_and_as_row_numbers(write):
    stem, ids = write(ids="{}", trait=np.where(np.arange(N) % 7, TRAIT, -9)), np.arange(N)[::-1]
    X = read_plink(stem).phenotyped()
    assert_allclose(cross_val_score(IHTRegressor(2), X, pd.Series(X.phenotype)), 1, atol=1e-2)
    stem.with_suffix(".fam").write_text("".join(f"f {i} 0 0 1 -9\n" for i in ids))
    X, y = read_plink(stem), pd.Series(TRAIT, ids).sort_index()
    with pytest.raises(ValueError, match="different indexes"):
        solve_sparse(X, y, 2)
    assert solve_sparse(X, y.rename(index=str).loc[X.sample_ids], 2).support.tolist() == [5, 9]


def test_a_mask_in_another_order(X):
    with pytest.raises(ValueError, match="in another order"):
        X[:, pd.Series(X.variant_ids == "rs7", X.variant_ids).sort_index()]
    with pytest.raises(ValueError, match="different indexes"):
        X[pd.Series(TRAIT > 0, X.sample_ids).sort_index()]


def test_an_insertion_is_not_taken_for_the_deletion_at_its_site(write):
    X = read_plink(write(CALLS[:, :2], ["1 . 0 7 AT A", "1 . 0 7 A AT"]))
    fit = solve_sparse(X, ENTRIES[:, 0], 1)
    assert_allclose(fit.predict(X[:, ::-1]), ENTRIES[:, 0])
    with pytest.raises(ValueError, match="lacks 1"):
        fit.predict(X[:, 1:])


def test_a_list_of_one_sets_three_files_is_one_set(write):
    assert read_plink(write().parent.iterdir()).shape == (N, D)
