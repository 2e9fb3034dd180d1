import numpy as np
import pytest
from sklearn.model_selection import cross_val_score

from fastqnn import BasisExpansion, ProcessClassifier, ProcessRegressor
from fastqnn.datasets import make_trig_patterns, read_curves
from fastqnn_kernels.signals.bases import BASES

from .helpers import wave_data

each_basis = pytest.mark.parametrize("basis", list(BASES))


def middles(n):
    return (np.arange(n) + 0.5) / n


def bump(t):
    return np.sin(5 * t) + t**2


@each_basis
@pytest.mark.parametrize("n_terms", [1, 2, 20, 33])
def test_bases_are_orthonormal_and_their_integrals_right(basis, n_terms):
    values = BASES[basis](middles(2**14), n_terms)
    np.testing.assert_allclose(values.T @ values / 2**14, np.eye(n_terms), atol=1e-3)
    curve = np.random.default_rng(0).normal(size=(1, 128))
    expected = curve.repeat(128, axis=1) @ values / 2**14
    np.testing.assert_allclose(
        BasisExpansion(basis, n_terms).fit_transform(curve), expected, atol=1e-4
    )


def twin_expansion(basis, n_terms, curve, times):
    """Gauss-Legendre quadrature between all the cells' edges and the Walsh functions' jumps."""
    t = (times - times[0]) / np.ptp(times)
    edges = np.r_[0, (t[1:] + t[:-1]) / 2, 1]
    cuts = np.union1d(edges, np.linspace(0, 1, 513))
    nodes, weights = np.polynomial.legendre.leggauss(24)
    points = (cuts[:-1, None] + np.diff(cuts)[:, None] * (nodes + 1) / 2).ravel()
    heights = curve[np.searchsorted(edges, points) - 1]
    return heights * np.outer(np.diff(cuts), weights / 2).ravel() @ BASES[basis](points, n_terms)


@each_basis
@pytest.mark.parametrize(("length", "n_terms"), [(2, 5), (255, 1), (256, 7), (513, 300)])
def test_the_expansion_kernel_matches_its_twin(level, basis, length, n_terms):
    rng = np.random.default_rng(length)
    curves, times = rng.normal(size=(2, 1, length)), rng.uniform(0.1, 1, (2, length)).cumsum(axis=1)
    found = BasisExpansion(basis, n_terms).fit_transform(curves, times=times)
    expected = twin_expansion(basis, n_terms, curves[1, 0], times[1])
    np.testing.assert_allclose(found[1], expected, atol=1e-11)


def test_a_curves_coefficients_do_not_depend_on_its_batch(dtype):
    rng = np.random.default_rng(0)
    curves = rng.normal(size=(700, 5, 600)).astype(dtype)[:, :, ::2]
    times = rng.uniform(0.1, 1, (700, 300)).cumsum(axis=1)
    curves[[153, 699], 3, 7:20] = np.nan
    expand = BasisExpansion(n_basis=9).fit_transform
    own, shared = expand(curves, times=times), expand(curves, times=times[0])
    np.testing.assert_array_equal(own, expand(list(curves), times=times.tolist()))
    for n in (0, 153, 699):
        np.testing.assert_array_equal(own[n], expand(curves[n : n + 1], times=times[n])[0])
        np.testing.assert_array_equal(shared[n], expand(curves[n : n + 1], times=times[0])[0])


def test_walsh_functions_by_hand():
    signs = BASES["walsh"](middles(64), 20)
    assert (np.diff(signs, axis=0) != 0).sum(axis=0).tolist() == list(range(20))
    steps, walsh = [[4, 2, 2, 0, 0, 2, -2, 0]], BasisExpansion("walsh", 8)
    np.testing.assert_allclose(walsh.fit_transform(steps), [[1, 1, 0, 1, 0, 0, 1, 0]], atol=1e-15)
    np.testing.assert_allclose(walsh.inverse_transform(walsh.transform(steps)), steps, atol=1e-15)
    first = walsh.fit_transform(make_trig_patterns()[0])[0, :4]
    np.testing.assert_allclose(first, [0, 0.5150, -0.3742, 0], atol=5e-5)


@each_basis
def test_one_function_on_different_grids(basis):
    irregular = np.r_[0, np.sort(np.random.default_rng(0).random(200)), 1]
    grids = [irregular, np.linspace(0, 1, 129), np.linspace(0, 1, 90) ** 2]
    expansion = BasisExpansion(basis, 10)
    expected = expansion.fit_transform(bump(middles(500))[None])
    timed = expansion.fit_transform([bump(t) for t in grids], times=[100 + 7 * t for t in grids])
    np.testing.assert_allclose(timed, expected.repeat(3, axis=0), atol=0.01)
    with pytest.raises(ValueError, match="need times"):
        expansion.transform([bump(irregular)[None]])


def test_domain_and_dates():
    on_half = BasisExpansion("walsh", 2, domain=(0, 10)).fit_transform([[1.0, 3.0]], times=[0, 5])
    np.testing.assert_allclose(on_half, [[2.5, -0.5]])
    days = np.array(["2024-01-01", "2024-01-02", "2024-01-05"], "datetime64[D]")
    np.testing.assert_allclose(
        BasisExpansion(n_basis=1).fit_transform([[8.0, 0, 0]], times=days), 1
    )


@each_basis
def test_gaps_single_points_and_short_curves(basis):
    cases = [[[np.nan, 3, np.nan, np.nan, 3]], [[3]], [[3, 3]]]
    coefficients = BasisExpansion(basis, 12).fit_transform(cases)
    np.testing.assert_allclose(coefficients, np.eye(12)[[0, 0, 0]] * 3, atol=1e-12)
    line = BasisExpansion(basis, 4).fit_transform([[0, 1, 2, 3], [0, np.nan, np.nan, 3]])
    np.testing.assert_allclose(line[0], line[1], atol=1e-15)


@pytest.mark.parametrize(
    ("X", "times", "message"),
    [
        ([np.ones((2, 3)), [[1, 2], [np.nan, np.nan]]], None, "Channel 1 of case 1 is all gaps"),
        ([np.ones((2, 3)), np.ones((1, 4))], None, "Case 1 has 1 channels"),
        ([[[1, 2], [3]]], None, "differ in length"),
        (np.array([[[1, np.inf]]]), None, "infinity"),
        (np.ones((2, 1, 3)), [0, 1], "one entry a sample"),
        (np.ones((2, 1, 3)), [0, 2, 1], "increasing"),
        (np.ones((2, 1, 3)), [0, 2, np.inf], "finite"),
        (np.ones((2, 1, 3)), [[0, 1, 2], [0, 1]], "Case 1's times must have one entry"),
        (np.ones((2, 1, 3)), np.array([[0, 1, 2], [0, np.nan, 2]]), "Case 1's times must be"),
    ],
)
def test_bad_curves_are_named(X, times, message):
    with pytest.raises(ValueError, match=message):
        BasisExpansion().fit(X, times=times)


def test_mixed_lengths_and_a_new_length_at_prediction():
    model = ProcessClassifier(random_state=0).fit(*wave_data([7, 50, 129] * 20))
    assert model.score(*wave_data([33] * 30, seed=1)) > 0.95
    assert (
        cross_val_score(ProcessClassifier(8, random_state=0), *wave_data([9, 20] * 20), cv=2).mean()
        > 0.9
    )


def test_flat_input_keeps_its_width():
    curves, classes = wave_data([20] * 30)
    flat = np.array(curves)[:, 0]
    model = ProcessRegressor(4, max_iter=9).fit(flat, classes)
    np.testing.assert_allclose(model.predict(flat[:, None]), model.predict(flat))
    assert model.predict(flat[:, None, ::2], times=range(10)).shape == (30,)
    with pytest.raises(ValueError, match=r"had 20 samples.*times=range\(10\)"):
        model.predict(flat[:, None, ::2])
    with pytest.raises(ValueError, match="10 features"):
        model.predict(flat[:, ::2])


@each_basis
def test_weight_functions_give_the_units_sums(basis):
    curves, classes = wave_data([512] * 12)
    model = ProcessRegressor(3, basis=basis, n_basis=6, alpha=0.1, max_iter=5).fit(curves, classes)
    network = model.network_
    sums = model.expansion_.transform(curves) / network.input_scale @ network.hidden_weights.T
    integrals = (
        np.einsum(
            "jit,kit->kj", model.weight_functions(middles(8192)), np.repeat(curves, 16, axis=2)
        )
        / 8192
    )
    np.testing.assert_allclose(integrals, sums, atol=1e-3 * np.abs(sums).max())


@pytest.mark.parametrize("solver", ["lm", "gd", "penalty", "bqga", "qga"])
def test_any_solver_trains_a_process_network(solver):
    curves, classes = wave_data([16] * 40)
    model = ProcessClassifier(4, n_basis=4, solver=solver, max_iter=100, random_state=0)
    assert model.fit(curves, classes).score(curves, classes) > 0.9


def test_default_accuracy_on_real_curves(data_folder):
    def halves(name):
        return (
            read_curves(data_folder / f"curves/{name}/{name}_{part}.ts")[:2]
            for part in ("TRAIN", "TEST")
        )

    train, test = halves("JapaneseVowels")
    assert ProcessClassifier(random_state=0).fit(*train).score(*test) >= 0.98
    train, test = halves("Tecator")
    assert (
        np.sqrt(
            np.mean((ProcessRegressor(random_state=0).fit(*train).predict(test[0]) - test[1]) ** 2)
        )
        <= 0.45
    )


@pytest.mark.parametrize(
    "text",
    [
        "# note\n@problemName x\n@classLabel true 1 2\n@data\n1,2,?,4:1\r\n\n5,6:2\n",
        "@timeStamps true\n@classLabel true 1 2\n@data\n(0,1),(1,2),(2,?),(3,4):1\n(0,5),(1,6):2",
        "1\t1\t2\tNaN\t4\n2\t5\t6\tNaN\tNaN\n",
        "  1.0000000e+00  1  2  NaN 4\n  2.0000000e+00  5  6\n",
        "1,1,2,,4\n2,5,6,,\n",
        "Trial 7\ny,a,b,c,d\n1,1,2,,4\n2,5,6,,\n",
        "Messung; Mai\n1;1,0;2,0;;4,0\n2;5,0;6,0\n",
        '"1","1","2","","4"\n"2","5","6","",""\n',
    ],
)
def test_files_of_curves(tmp_path, text):
    (tmp_path / "curves").write_text(text, "utf-8-sig")
    cases, targets, *_ = read_curves(tmp_path / "curves")
    np.testing.assert_array_equal(cases[0], [[1, 2, np.nan, 4]])
    np.testing.assert_array_equal(cases[1], [[5, 6]])
    assert targets.tolist() == [1, 2]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("@classLabel true a\n@data\n1,2:a\n1,x:a", "line 4"),
        ("@classLabel true a\n@data\n1,2:a\n1,2", "line 4: there is no ':'"),
        ("@classLabel true a\n@data\n1,2:b", "not among"),
        ("@classLabel true a\n1,2:a", "line 2"),
        ("1\t2\t3\n\t4\t5\n", "line 2: expected a label"),
        ("y,0,1\n1,2,3\n2,4,5\n", "looks like a header"),
        ("@relation x\n@data", "ARFF"),
    ],
)
def test_bad_files_of_curves_name_the_line(tmp_path, text, message):
    (tmp_path / "bad.ts").write_text(text)
    with pytest.raises(ValueError, match=message):
        read_curves(tmp_path / "bad.ts")
