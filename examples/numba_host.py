"""A trained network inside a Numba simulation loop, which never takes the GIL."""

import numba
import numpy as np

from fastqnn import QNNRegressor
from fastqnn.embed import forward


@numba.njit(nogil=True)
def swing(handle, angle, n_steps):
    """A pendulum whose acceleration comes from the network."""
    state, acceleration = np.array([angle, 0.0]), np.empty(1)
    for _ in range(n_steps):
        forward(handle, state, acceleration)
        state[1] += 0.01 * acceleration[0]
        state[0] += 0.01 * state[1]
    return state[0]


states = np.random.default_rng(0).uniform(-2, 2, (500, 2))
model = QNNRegressor(random_state=0).fit(states, -np.sin(states[:, 0]) - 0.2 * states[:, 1])
print(f"angle after 3 s: {swing(model.network_.handle, 1.0, 300):.2f}")
