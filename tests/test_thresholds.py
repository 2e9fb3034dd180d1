"""The search for thresholds against its slow twin."""

import numpy as np
import pytest

from fastqnn_kernels.dispatch import kernels_for


@pytest.mark.parametrize("seed", range(5))
def test_a_stump_takes_the_best_split(level, seed):
    rng, kernels = np.random.default_rng(seed), kernels_for(np.float64)
    values, edges = rng.normal(size=(3, 200)), np.sort(rng.normal(size=(3, 254)))
    y, weights = (values[seed % 3] > 0.3) + 0.3 * rng.normal(size=200), rng.uniform(1, 2, 200)
    values[:, 0] = np.nan
    bins = kernels.bin_rows(values, edges)
    np.testing.assert_array_equal(bins[1:], (edges < values.T[1:, :, None]).sum(axis=2))
    assert (bins[0] == 255).all()

    def fitted(is_left):
        means = [np.average(y[side], weights=weights[side]) for side in (is_left, ~is_left)]
        return np.where(is_left, *means)

    sides = [bins[:, a] <= b for a, b in np.ndindex(3, 254)]
    fits = [fitted(side) for side in sides if 10 < side.sum() < 190]
    best = min(fits, key=lambda fit: weights @ (y - fit) ** 2)
    search, residuals = kernels.ThresholdSearch(bins, weights, 10, 1), y.copy()
    assert search.add_tree(residuals, 1) == 1
    np.testing.assert_allclose(residuals, y - best, atol=1e-12)
    gain = weights @ (best - np.average(y, weights=weights)) ** 2
    assert np.sum(search.gains[seed % 3]) == pytest.approx(gain)
