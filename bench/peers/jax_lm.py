"""Levenberg-Marquardt in JAX on the same staircase network: one compiled scan of exact steps."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax.flatten_util import ravel_pytree
from jax.scipy.linalg import cho_factor, cho_solve
from numpy.typing import NDArray

import fastqnn

from .timing import race

jax.config.update("jax_enable_x64", True)


def _trainer(outputs, n_steps: int, levels_first: bool):
    """A refused step is one of the `n_steps`, so each costs just one factorisation."""
    outputs = partial(outputs, levels_first=levels_first)
    of_rows = jax.vmap(outputs, (None, 0))
    jacobian = jax.vmap(jax.jacrev(outputs), (None, 0))

    def train(start, X, targets):
        def step(state, _):
            p, residuals, damping = state
            J = jacobian(p, X).reshape(-1, len(p))
            matrix = J.T @ J + damping * jnp.eye(len(p), dtype=p.dtype)
            trial = p - cho_solve(cho_factor(matrix, lower=True), residuals @ J)
            found = (of_rows(trial, X) - targets).ravel()
            kept = found @ found < residuals @ residuals
            p, residuals = jnp.where(kept, trial, p), jnp.where(kept, found, residuals)
            return (p, residuals, jnp.where(kept, damping / 3, damping * 4)), None

        first = start, (of_rows(start, X) - targets).ravel(), jnp.asarray(len(X) / 10, X.dtype)
        residuals = jax.lax.scan(step, first, length=n_steps)[0][1]
        return residuals @ residuals

    return jax.jit(train)


class JaxLM:
    """Compiled beforehand, in the network's precision, with the quicker layout of the levels."""

    def __init__(self, network: fastqnn.Network, X: NDArray, y: NDArray, n_steps: int) -> None:
        *hidden, (weights, bias, _) = network.layers
        targets = y[:, None] if len(bias) == 1 else np.eye(len(bias))[y]
        # As ours, a regressor learns all but the middle level, and a classifier's step none.
        levels = np.arange(network.n_levels)
        learned = levels[levels != (len(levels) - 1) // 2] if len(bias) == 1 else levels[:0]
        fixed = [np.delete(layer.jumps, learned, axis=1) for layer in hidden]
        start, unravel = ravel_pytree(
            ([(w, b, jumps[:, learned]) for w, b, jumps in hidden], (weights, bias))
        )

        def outputs(p, x, levels_first):
            layers, (weights, bias) = unravel(p)
            for (w, b, moving), still in zip(layers, fixed, strict=True):
                z, jumps = w @ x + b, jnp.concatenate([moving, still], axis=1)
                if levels_first:
                    x = sum(jnp.tanh(network.slope * (z - row)) for row in jumps.T) / len(levels)
                else:
                    x = jnp.tanh(network.slope * (z[:, None] - jumps)).mean(axis=1)
            return weights @ x + bias

        data = start, *(jnp.asarray(array, network.dtype) for array in (X, targets))

        def run(compiled) -> float:
            return float(compiled(*data))

        calls = [
            partial(run, _trainer(outputs, n_steps, way).lower(*data).compile())
            for way in (False, True)
        ]
        best = np.argmin(race(*calls, rounds=1))
        #: Makes the steps, and returns the squared error.
        self.train = calls[best]
        self._start, self._one = start, _trainer(outputs, n_steps, bool(best))

    def for_many(self, datasets: list[tuple[NDArray, NDArray]]):
        """A call that trains on each, in `vmap`ped blocks of the size that suits it best."""
        X, y = (jnp.asarray(np.array(a), self._start.dtype) for a in zip(*datasets, strict=True))
        mapped = jax.jit(jax.vmap(self._one, (None, 0, 0)))

        def train(size: int, n_fits: int) -> list:
            blocks = (slice(first, first + size) for first in range(0, n_fits, size))
            return jax.block_until_ready([mapped(self._start, X[b], y[b, :, None]) for b in blocks])

        sizes = (20, 250)
        times = race(*(partial(train, size, 250) for size in sizes), rounds=2)
        return partial(train, sizes[np.argmin(times)], len(X))
