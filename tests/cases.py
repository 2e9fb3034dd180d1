"""Seeded networks of 1 to 4 hidden layers, and rows for them."""

import numpy as np
from hypothesis import strategies as st

from .helpers import random_network

# On both sides of the vector widths, the register blocks and the tiles.
ROWS = [1, 2, 3, 7, 8, 9, 15, 16, 17, 63, 65, 127, 129, 255, 256, 257, 511, 513, 1025]
WIDTHS = st.sampled_from([5, 1, 2, 6, 7, 8, 13, 17])
cases = st.fixed_dictionaries(
    {
        "K": st.sampled_from(ROWS),
        "d": st.sampled_from([1, 2, 3, 5, 8, 17]),
        "H": st.sampled_from([1, 1, 2, 3, 4]).flatmap(lambda n: st.tuples(*[WIDTHS] * n)),
        "R": st.sampled_from([3, 1, 2, 4, 6, 7]),
        "M": st.sampled_from([1, 2, 3, 7]),
        "activation": st.sampled_from(["tanh", "logistic"]),
        "slope": st.sampled_from([1.0, 0.3, 2.5]),
        "seed": st.integers(0, 1000),
    }
)


def make(dtype, K, d, H, R, M, seed, **options):
    rng = np.random.default_rng(seed)
    network = random_network(rng, d, H, R, M, dtype, **options)
    weights = rng.uniform(0.2, 2, K) * (np.arange(K) % 11 != 5)
    return (
        network,
        rng.normal(size=(K, d)),
        rng.normal(size=(K, M)),
        rng.integers(M, size=K),
        weights,
    )
