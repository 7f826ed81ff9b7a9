"""Generated file sets, whole and damaged. A reader must give the right values or a clear error."""

import tempfile
from pathlib import Path

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import fastiht
from tests import truth

seeds = st.integers(0, 2**32)
junk = st.binary(max_size=4) | st.sampled_from(
    [b"\n", b"\r", b" ", b'"', b"#", b"\0", b"inf", b"1e999", b"1_0", b"\xe2\x80\xa8", b"\x0c"]
)


def write_study(folder, seed):
    """Return the stem of a file set of any small shape, and its calls."""
    generator = np.random.default_rng(seed)
    n, d = generator.integers(1, generator.choice([10, 3000])), generator.integers(1, 70)
    calls = generator.choice([0, 1, 2, np.nan], (n, d), p=generator.dirichlet([0.5] * 4))
    stem, values = Path(folder, "study"), generator.normal(20, 1, n)
    stem.with_suffix(".bed").write_bytes(b"\x6c\x1b\x01" + truth.pack_genotypes(calls).tobytes())
    stem.with_suffix(".fam").write_text("".join(f"f s{i} 0 0 1 {values[i]}\n" for i in range(n)))
    stem.with_suffix(".bim").write_text("".join(f"1 rs{j} 0 {j} A C\n" for j in range(d)))
    return stem, calls


def check_products(X, expected):
    coef, slope = np.cos(np.arange(X.shape[1])), np.sin(np.arange(X.shape[0]))
    assert_allclose(X.toarray(), expected, atol=1e-12)
    assert_allclose(X @ coef, expected @ coef, atol=1e-9)
    assert_allclose(X.adjoint(slope), slope @ expected, atol=1e-9)


@given(seeds)
def test_any_shape_and_any_share_of_missing_calls(seed):
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        stem, calls = write_study(folder, seed)
        check_products(fastiht.read_plink(stem), truth.imputed(calls))


@settings(max_examples=5 * settings().max_examples)
@given(seeds, st.sampled_from([".bed", ".bim", ".fam"]), st.floats(0, 1), st.integers(0, 40), junk)
def test_a_damaged_file_is_named_or_its_genotypes_are_still_right(seed, suffix, place, cut, new):
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        stem, calls = write_study(folder, seed)
        content = stem.with_suffix(suffix).read_bytes()
        at = int(place * len(content))
        stem.with_suffix(suffix).write_bytes(content[:at] + new + content[at + cut :])
        try:
            X = fastiht.read_plink(stem)
        except ValueError as error:
            assert f"study{suffix}" in str(error)  # noqa: PT017
            return
        assert not np.isinf(X.phenotype).any()
        if suffix != ".bed" and X.shape == calls.shape:
            check_products(X, truth.imputed(calls))
        else:  # nothing in the format shows a changed call, or a sample lost from the last byte
            check_products(X, X.toarray())
            assert X.shape[1] == calls.shape[1]
            assert abs(X.shape[0] - len(calls)) < 4
