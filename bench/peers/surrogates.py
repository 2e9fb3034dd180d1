"""Precision, optima and gradients on simulators, beside a Gaussian process and JAX."""

from functools import partial

import numpy as np
from scipy.optimize import minimize
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, ConstantKernel, WhiteKernel
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from fastqnn import QNNRegressor

from .simulators import SET_ASIDE, SIMULATORS
from .timing import duration, geometric_mean, heading, race, ratio, row, seconds

_FLOOR = 1e-4


def _gaussian_process(n_inputs: int):
    """Within the default bounds its restarts are wasted, and it can end as a constant."""
    smooth = ConstantKernel(1.0, (1e-2, 1e8)) * RBF(np.full(n_inputs, 2.0), (0.3, 1e3))
    kernel = smooth + WhiteKernel(1e-4, (1e-12, 1e-1))
    process = GaussianProcessRegressor(
        kernel, normalize_y=True, n_restarts_optimizer=2, random_state=0
    )
    return make_pipeline(StandardScaler(), process)


def simulators() -> None:
    sizes, ratios = (100, 300, 1000), {}
    heading(
        "RMSE over the target's deviation: ours / a Gaussian process's. * marks those set aside",
        "simulator", *(f"{n} rows" for n in sizes), "times to fit 1000 rows",
    )  # fmt: skip
    for name, simulator in SIMULATORS.items():
        (X_test, y_test), errors = simulator.sample(3000, 99), []
        for n_rows in sizes:
            models = QNNRegressor(random_state=0), _gaussian_process(X_test.shape[1])
            times = [seconds(partial(m.fit, *simulator.sample(n_rows, 1))) for m in models]
            errors.append(
                [np.sqrt(np.mean((m.predict(X_test) - y_test) ** 2)) / y_test.std() for m in models]
            )
        ratios[name] = [*np.divide(*np.maximum(errors, _FLOOR).T), times[0] / times[1]]
        row(
            name + " *" * (name in SET_ASIDE),
            *(f"{a:.1e} / {b:.1e}" for a, b in errors),
            " / ".join(map(duration, times)),
        )
    for title, names in (("all", SIMULATORS), ("set aside", SET_ASIDE)):
        means = map(geometric_mean, np.transpose([ratios[name] for name in names]))
        row(f"**ratio, {title}**", *(f"**{mean:.2f}**" for mean in means))


def _lowest(function, gradient, starts: np.ndarray, bounds: np.ndarray) -> np.ndarray:
    return min(
        (minimize(function, x, jac=gradient, bounds=bounds) for x in starts), key=lambda r: r.fun
    ).x


def optima() -> None:
    heading(
        "300 rows, worst of five seeds: SciPy's miss of the optimum, over the output's range",
        "simulator", "finite differences", "our gradients", "std outside over inside",
    )  # fmt: skip
    for name, simulator in SIMULATORS.items():
        (X, y), bounds, results = simulator.sample(3000, 99), np.array(simulator.bounds, float), []
        (low, high), cube = bounds.T, np.tile([0, 1], (len(bounds), 1))
        units = (X - low) / (high - low)
        truth = partial(lambda u, s, a, b: s(a + (b - a) * u), s=simulator, a=low, b=high)
        best = truth(_lowest(truth, None, units[np.argsort(y)[:30]], cube))
        # Ishigami's function alone has several minima.
        starts = X[:20] if name == "Ishigami" else [bounds.mean(axis=1)]
        outside = X + np.eye(len(bounds))[np.arange(len(X)) % len(bounds)] * (
            high + 2 * (high - low) - X
        )
        for seed in range(5):
            model = QNNRegressor(random_state=seed).fit(*simulator.sample(300, seed))
            ends = [
                _lowest(lambda x, m=model: m.predict(x[None])[0], gradient, starts, bounds)
                for gradient in (None, lambda x, m=model: m.input_gradients(x[None])[0])
            ]
            inner, outer = (
                np.median(model.predict(rows, return_std=True)[1]) for rows in (X, outside)
            )
            results.append([*(simulator(np.array(ends)) - best) / np.ptp(y), inner / outer])
        *distances, share = np.max(results, axis=0)
        row(name, *(f"{max(value, 0):.2%}" for value in distances), f"{1 / share:,.0f}x")


def _jax_gradients(network):
    import jax
    import jax.numpy as jnp

    jax.config.update("jax_enable_x64", True)
    encoder, members = network.encoder, network._terms()

    def output(x):
        u = (x - network.input_offset) / network.input_scale
        if encoder:
            (low, high, slopes), owners = (
                encoder.ramps.T,
                np.arange(len(encoder)).repeat(encoder.n_ramps),
            )
            risen = slopes * (
                jnp.clip(u[encoder.columns[owners]], low, high) - np.clip(0, low, high)
            )
            u = encoder.bases + (
                risen if len(risen) == len(encoder) else risen @ np.eye(len(encoder))[owners]
            )
        total = 0
        for member in members:
            *hidden, last = member.layers(np.dtype(np.float64))
            h = u[member.first_input : member.first_input + member.architecture.n_inputs]
            for weights, bias, jumps in hidden:
                # Levels that coincide are worked out once.
                distinct = jumps if np.ptp(jumps, axis=1).any() else jumps[:, :1]
                z = weights @ h + bias
                h = sum(jnp.tanh(network.slope * (z - level)) for level in distinct.T) / len(
                    distinct.T
                )
            total += last.weights[0] @ h
        return total * network.output_scale[0]

    return jax.jit(jax.vmap(jax.grad(output)))


def gradients() -> None:
    heading(
        "Gradients beside JAX's jitted ones, in float64; and the time that error bars add",
        "model", "one row", "100,000 rows", "with `return_std`, one row", "100,000 rows",
    )  # fmt: skip
    simulator, rng = SIMULATORS["borehole"], np.random.default_rng(0)
    (X, y), many = simulator.sample(5000, 0), simulator.sample(100_000, 1)[0]
    noisy = y + 20 * (X[:, 1] > 2e4) + 5 * rng.normal(size=len(y))
    for name, model in {
        "default, 300 clean rows": QNNRegressor(random_state=0).fit(X[:300], y[:300]),
        "default, 5,000 noisy rows": QNNRegressor(random_state=0).fit(X, noisy),
        "one run with 30 units": QNNRegressor(30, alpha=1.0, max_iter=9, random_state=0).fit(
            X, noisy
        ),
    }.items():
        peer, cells, costs = _jax_gradients(model.network_), [], []
        np.testing.assert_allclose(peer(many[:9]), model.input_gradients(many[:9]), 1e-4, 1e-7)
        for rows in (many[:1], many):
            peer(rows)
            times = race(
                lambda f=peer, r=rows: np.asarray(f(r)), partial(model.input_gradients, rows)
            )
            cells.append(f"{duration(times[1])}, {ratio(*times)}")
            costs.append(
                ratio(*race(partial(model.predict, rows, True), partial(model.predict, rows)))
            )
        row(name, *cells, *costs)
