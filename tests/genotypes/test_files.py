import re

import bed_reader
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastiht
from fastiht import read_plink
from tests import truth


@pytest.fixture
def study(tmp_path):
    """Return a file set's stem, and a function that rewrites one of its text files."""
    generator = np.random.default_rng(0)
    calls = np.where(
        generator.random((202, 40)) < 0.05, np.nan, generator.integers(3, size=(202, 40))
    )
    calls[:, :4] = 0, 2, 1, np.nan
    stem, y = tmp_path / "study.v2", truth.imputed(calls)[:, [9, 30]] @ [1.5, -1] + 20
    (tmp_path / "study.v2.bed").write_bytes(b"\x6c\x1b\x01" + truth.pack_genotypes(calls).tobytes())
    (tmp_path / "study.v2.fam").write_text(
        "".join(f"f{i} s#{i} 0 0 1 {v}\n" for i, v in enumerate(y))
    )
    (tmp_path / "study.v2.bim").write_text("".join(f"1\trs{j}\t0\t{j}\tA\tGT\n" for j in range(40)))

    def rewrite(suffix, change):
        path = tmp_path / f"study.v2.{suffix}"
        path.write_bytes(change(path.read_bytes()))

    return stem, rewrite


def with_phenotypes(*texts):
    return lambda _: "".join(
        f"f s{i} 0 0 1 {t}\n" for i, t in enumerate(np.resize(texts, 202))
    ).encode()


def indexed(text):
    return b"".join(b"%d %s\n" % pair for pair in enumerate(text.splitlines()))


def test_the_specifications_example(tmp_path):
    """Six samples at three variants, whose first alleles are G, 1 and A."""
    (tmp_path / "t.bed").write_bytes(bytes([0x6C, 0x1B, 0x01, 0xDC, 0x0F, 0xE7, 0x0F, 0x6B, 0x01]))
    (tmp_path / "t.fam").write_text("1 1 0 0 1 0\n" * 6)
    (tmp_path / "t.bim").write_text("1 snp1 0 1 G A\n1 snp2 0 2 1 2\n1 snp3 0 3 A C\n")
    X = read_plink(tmp_path / "t")
    expected = [[2, 0, 0.4, 0, 0, 0], [0, 0.2, 1, 0, 0, 0], [0, 1, 1, 1, 1, 2]]
    assert_allclose(X.toarray().T, expected)
    assert X.counted_alleles.tolist() == ["G", "1", "A"]


@pytest.mark.parametrize("suffix", ["", ".bed", ".fam"])
def test_values_equal_bed_readers_and_results_name_the_variants(study, route, suffix):
    X = read_plink(f"{study[0]}{suffix}")
    with bed_reader.open_bed(f"{study[0]}.bed", iid_count=202, sid_count=40) as file:
        assert_array_equal(X.toarray(), truth.imputed(file.read(dtype="float64")))
    result = fastiht.solve_sparse(X, X.phenotype, 6, fit_intercept=True)
    assert result.feature_names[result.support].tolist() == ["rs9", "rs30"]
    assert (X.sample_ids[5], X.family_ids[5], X.variant_ids[5]) == ("s#5", "f5", "rs5")


@pytest.mark.parametrize(
    "change",
    [
        lambda text: text.replace(b"\n", b"\r\n"),
        lambda text: text.replace(b" ", b"\t"),
        lambda text: text.replace(b"\t", b"   "),
        lambda text: text.replace(b"\n", b" extra 7\n"),
        lambda text: b"#FID IID\n" + text.replace(b"\n", b"\n  # a note\n\n", 3),
        lambda text: re.sub(rb"(rs\d+)\t0", rb"\1", text),
        lambda text: b"\xef\xbb\xbf" + text + b"\n\n",
        lambda text: text.rstrip(),
        lambda text: re.sub(rb"\S+", rb'"\g<0>"', text),
    ],
)
def test_text_files_as_users_save_them(study, change):
    stem, rewrite = study
    clean = read_plink(stem)
    rewrite("fam", change)
    rewrite("bim", change)
    fields = "phenotype sample_ids family_ids variant_ids positions counted_alleles other_alleles"
    for field in fields.split():
        assert_array_equal(getattr(read_plink(stem), field), getattr(clean, field))


@pytest.mark.parametrize(
    ("texts", "values"),
    [
        (["1.5", "NA", "-9", "0", "-9.0", "nan"], [1.5, np.nan, np.nan, 0, np.nan, np.nan]),
        (["1", "2", "0", "-9"], [0, 1, np.nan, np.nan]),
        (["0", "1", "NA"], [0, 1, np.nan]),
        (["0.0", "1.0", "2.0", "N/A", "#N/A"], [0, 1, 2, np.nan, np.nan]),
        (["2", "1", "-9.0"], [1, 0, np.nan]),
    ],
)
def test_missing_phenotypes_and_cases(study, texts, values):
    study[1]("fam", with_phenotypes(*texts))
    X, known = read_plink(study[0]), ~np.isnan(np.resize(values, 202))
    assert_array_equal(X.phenotype, np.resize(values, 202))
    with pytest.raises(ValueError, match=r"y\[\d\] is NaN or missing.*phenotyped\(\)"):
        fastiht.solve_sparse(X, X.phenotype, 2)
    with bed_reader.open_bed(f"{study[0]}.bed", iid_count=202, sid_count=40) as file:
        assert_array_equal(
            X.phenotyped().toarray(), truth.imputed(file.read(dtype="float64")[known])
        )
    assert_array_equal(X.phenotyped().sample_ids, X.sample_ids[known])


@pytest.mark.parametrize(
    ("suffix", "change", "message"),
    [
        ("bed", lambda data: data[:-1], r"v2\.bed has 2,042 bytes.* need 2,043"),
        ("bed", lambda data: data + b"\0", r"v2\.bed has 2,044 bytes"),
        ("bed", lambda data: b"PK" + data[2:], r"v2\.bed is not a PLINK 1 \.bed file"),
        ("bed", lambda data: b"", r"v2\.bed is not a PLINK 1"),
        ("bed", lambda data: data[:2] + b"\0" + data[3:], r"v2\.bed is not stored by variant"),
        ("bim", lambda text: text.partition(b"\n")[2], r"39 variants of .*v2\.bim"),
        (
            "bim",
            lambda text: text.replace(b"\tGT", b""),
            r"line 11 of .*v2\.bim has the number 10 where A1 belongs",
        ),
        ("fam", lambda text: text.partition(b"\n")[2], r"more than the 201 samples of .*v2\.fam"),
        (
            "fam",
            lambda text: b"FID IID PAT MAT SEX PHENO\n" + text,
            r"line 1 of .*v2\.fam has the phenotype .PHENO.*no header",
        ),
        ("fam", with_phenotypes("1,5"), r"line 1 of .*v2\.fam has the phenotype '1,5'.*a point"),
        ("fam", indexed, r"line 1 of .*v2\.fam seems to have its parents and sex later"),
        ("fam", lambda text: indexed(re.sub(rb" \S+\n", b"\n", text)), "later than in fields"),
        ("fam", lambda text: text.replace(b"s#", b"s "), "later than in fields"),
        ("fam", lambda text: b"#\n\n" + text.replace(b"s#7 ", b"s 7 "), "line 10 of .*than line 3"),
        ("fam", with_phenotypes("1", "2", ""), "line 3 of .*another number of fields"),
        ("fam", lambda text: text.replace(b" ", b","), "only 1 of the 6 fields"),
        ("bim", lambda text: text.replace(b"\t7\t", b"\t7.000\t"), "line 8 .*'7.000'"),
        (
            "fam",
            lambda text: text.replace(b"f", b"f ").replace(b"s#", b"s "),
            "later than in fields",
        ),
        ("fam", lambda text: indexed(text.replace(b" 0 0 ", b" p 0 ")), "later than in fields"),
        ("bim", lambda _: indexed(b"1 7 100 A G\n" * 120), "line 120 .*its own number"),
        ("bim", indexed, r"line 1 of .*v2\.bim has the centimorgan position 'rs0'"),
        ("bim", lambda text: text.replace(b"rs", b"rs "), "the number 10 where A1 belongs"),
        ("bim", lambda text: text.replace(b"\t7\t", b"\t7.5\t"), "line 8 .*not a whole number"),
        ("fam", lambda text: b"\xff" + text, r"v2\.fam must be UTF-8"),
        ("fam", lambda text: b"", r"v2\.fam is empty"),
    ],
)
def test_a_broken_file_is_named(study, suffix, change, message):
    study[1](suffix, change)
    with pytest.raises(ValueError, match=message):
        read_plink(study[0])


@pytest.mark.parametrize("template", ["1 a {} 1e+05 A G", "chr1 a {} 100000.0 A G extra"])
@pytest.mark.parametrize("distance", ["0", "1.5e-3", "NA"])
def test_positions_as_r_and_pandas_write_them(study, template, distance):
    study[1]("bim", lambda _: f"{template.format(distance)}\n".encode() * 40)
    assert read_plink(study[0]).positions.tolist() == [100_000] * 40


def test_a_negative_position_is_kept(study):
    study[1]("bim", lambda text: text.replace(b"\t7\t", b"\t-7\t"))
    X = read_plink(study[0])
    assert (X.shape[1], X.positions[7], X.chromosomes[7], X.other_alleles[7]) == (40, -7, "1", "GT")


@pytest.mark.parametrize(
    "row",
    [
        "f s{i} 0 0 0 {y} 1",
        "f s{i} p m 2 {y} 1",
        "f s{i} p 0 1 {y}",
        "{i} 1 -9 -9 U {y} 2 2",
        "f s{i} {p} 0 0 {y}",
        "f s{i} 0 {p} 2 {y} 1",
    ],
)
def test_unusual_pedigrees_are_not_taken_for_a_shift(study, row):
    lines = (row.format(i=i, y=1 + i % 2, p="s0" if i % 3 else 0) + "\n" for i in range(202))
    study[1]("fam", lambda _: "".join(lines).encode())
    assert_array_equal(read_plink(study[0]).phenotype, np.arange(202) % 2)


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"absent\.bed"):
        read_plink(tmp_path / "absent")


def test_mendel_ihts_published_fits(data_folder):
    X = read_plink(data_folder / "plink/normal")
    sex = np.loadtxt(data_folder / "plink/covariates.txt", delimiter=",")[:, 1]
    published = [3137, 4246, 4717, 6290, 7755, 8375, 9415]
    for variants, likelihood in [(published, -1397.88074), ([3136, *published], -1390.30036)]:
        result = fastiht.solve_sparse(
            X, X.phenotype, len(variants), fit_intercept=True, covariates=sex
        )
        assert (result.support + 1).tolist() == variants
        assert -500 * (1 + np.log(4 * np.pi * result.loss)) == pytest.approx(likelihood, abs=1e-3)
