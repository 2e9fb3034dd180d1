"""Slow, obvious NumPy versions of the network kernels. Nothing here calls them."""

from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
from scipy.special import expit, log_softmax, softmax, xlogy


@dataclass
class Net:
    """Parameters in the documented order: layers from the last to the first, then jumps (R, H)."""

    p: np.ndarray
    #: Inputs, the units of each hidden layer, outputs.
    sizes: list
    R: int
    slope: float
    activation: str = "tanh"

    @classmethod
    def of(cls, network):
        layers = network.layers
        jumps = np.vstack([layer.jumps for layer in layers[:-1]]).T
        blocks = [np.c_[layer.weights, layer.bias] for layer in layers[::-1]]
        p = np.concatenate([*blocks, jumps], axis=None).astype(float)
        sizes = [layers[0].weights.shape[1], *(len(layer.bias) for layer in layers)]
        return cls(p, sizes, len(jumps), network.slope, network.activation)

    d = property(lambda self: self.sizes[0])
    H = property(lambda self: sum(self.sizes[1:-1]))
    M = property(lambda self: self.sizes[-1])
    n_weights = property(lambda self: len(self.p) - self.R * self.H)

    @property
    def weights(self):
        """First layer first."""
        found, end = [], self.n_weights
        for inputs, units in pairwise(self.sizes):
            found.append(self.p[end - units * (inputs + 1) : end].reshape(units, -1))
            end -= found[-1].size
        return found

    @property
    def output_biases(self):
        return np.arange(self.sizes[-2], self.weights[-1].size, self.sizes[-2] + 1)

    def moved(self, step, columns):
        p = self.p.copy()
        p[columns] += step
        return replace(self, p=p)

    def passes(self, X):
        """Each layer's inputs, and each hidden layer's dh/dz by sample, level and unit."""
        jumps = self.p[self.n_weights :].reshape(self.R, self.H)
        inputs, slopes = [X], []
        for weights in self.weights[:-1]:
            own, jumps = np.split(jumps, [len(weights)], axis=1)
            u = self.slope * ((with_ones(inputs[-1]) @ weights.T)[:, None, :] - own)
            f = np.tanh(u) if self.activation == "tanh" else expit(u)
            inputs.append(f.mean(axis=1))
            slope = 1 - f**2 if self.activation == "tanh" else expit(u) * expit(-u)
            slopes.append(slope * self.slope / self.R)
        return inputs, slopes

    def hidden(self, X):
        return np.hstack(self.passes(X)[0][1:])

    def outputs(self, X):
        return with_ones(self.passes(X)[0][-1]) @ self.weights[-1].T

    def backward(self, X, of_outputs, of_hidden=0):
        """By sample and row: the derivatives of of_outputs . outputs + of_hidden . hidden."""
        (inputs, slopes), of_sums = self.passes(X), of_outputs
        direct = np.split(of_hidden + np.zeros((len(X), 1, self.H)), np.cumsum(self.sizes[1:-2]), 2)
        blocks, jumps = [], []
        for n in reversed(range(len(inputs))):
            blocks.append(np.einsum("kij,ka->kija", of_sums, with_ones(inputs[n])))
            if n:
                of_inputs = of_sums @ self.weights[n][:, :-1] + direct[n - 1]
                jumps.insert(0, -of_inputs[:, :, None] * slopes[n - 1][:, None])
                of_sums = of_inputs * slopes[n - 1].sum(axis=1)[:, None]
        blocks.append(np.concatenate(jumps, axis=3))
        return np.concatenate([block.reshape(*of_outputs.shape[:2], -1) for block in blocks], 2)

    def jacobian(self, X):
        """(K, M, all parameters)."""
        return self.backward(X, np.tile(np.eye(self.M), (len(X), 1, 1)))

    def compare(self, X, T, loss, scale=1.0):
        """Each sample's loss, half its slope (K, M) and its curvature (K, M, M).

        `scale` is Huber's threshold, or the factor on a Poisson model's linear outputs.
        """
        y, identity = self.outputs(X), np.eye(self.M)
        if loss == "log":
            p = softmax(y, axis=1)
            values = -2 * T * log_softmax(y, axis=1)
            return values.sum(axis=1), p - T, p[:, :, None] * (identity - p[:, None])
        e = y - T
        values, slopes, curvatures = e**2, e, np.ones_like(e)
        if loss == "huber":
            values = np.where(np.abs(e) <= scale, e**2, 2 * scale * np.abs(e) - scale**2)
            slopes = np.clip(e, -scale, scale)
            curvatures = slopes / e
        if loss == "poisson":
            means = np.exp(scale * y)
            values = 2 * (xlogy(T, T / means) - T + means) / scale**2
            slopes, curvatures = (means - T) / scale, means
        return values.sum(axis=1), slopes, curvatures[:, :, None] * identity

    def loss(self, X, T, w, loss, scale=1.0):
        return w @ self.compare(X, T, loss, scale)[0]

    def normal_equations(self, X, T, w, loss, scale=1.0):
        J, (_, slopes, curvatures) = self.jacobian(X), self.compare(X, T, loss, scale)
        weighted = (J * w[:, None, None]).reshape(-1, len(self.p))
        return weighted.T @ (curvatures @ J).reshape(weighted.shape), weighted.T @ slopes.ravel()

    def distances(self, X, classes, w):
        h = self.hidden(X)
        for c in np.unique(classes[w > 0]):
            h[classes == c] -= np.average(h[classes == c], axis=0, weights=w[classes == c])
        return h

    def variance(self, X, classes, w):
        return w @ (self.distances(X, classes, w) ** 2).sum(axis=1)

    def variance_gradient(self, X, classes, w):
        """Over all the parameters."""
        distances = self.distances(X, classes, w)[:, None]
        return 2 * w @ self.backward(X, np.zeros((len(X), 1, self.M)), distances)[:, 0]


def precondition(net, X, w, curvatures, kind, learned, ridge, values, is_diagonal):
    """One damped Kronecker product a layer, and a diagonal for the jumps, solved for `values`."""
    inputs, slopes = net.passes(X)
    traces = w if kind == "constant" else w * (np.einsum("kii->k", curvatures) + 1e-6)

    def reduced(matrix):
        return np.diag(matrix.diagonal()) if is_diagonal(len(matrix)) else matrix

    def mean_square(rows, weights):
        return reduced(rows.T * weights @ rows / weights.sum())

    def damped(matrix, amount):
        return matrix + (amount + 1e-6 * matrix.trace()) * np.eye(len(matrix))

    B = reduced(np.einsum("k,kim->im", w, curvatures))
    if kind != "constant":
        own = softmax(net.outputs(X), axis=1) if kind == "softmax" else curvatures.sum(axis=2)
        B = B + 1e-6 * np.diag(w @ own)
    solved, jumps = [], []
    for n in reversed(range(len(inputs))):
        A, W = mean_square(with_ones(inputs[n]), traces if n else w), net.weights[n]
        balance = np.sqrt((B.diagonal().mean() + 1e-6 * ridge) / (A.diagonal().mean() + 1e-9))
        block = np.kron(damped(B, ridge**0.5 * balance), damped(A, ridge**0.5 / balance))
        own, values = np.split(values, [W.size])
        solved.append(np.linalg.solve(block, own))
        if n:
            B = W[:, :-1].T @ B @ W[:, :-1]
            jumps.insert(0, np.average(slopes[n - 1] ** 2, 0, traces)[:learned] * B.diagonal())
            B = B * mean_square(slopes[n - 1].sum(axis=1), traces)
    return np.concatenate([*solved, values / (np.hstack(jumps).ravel() + ridge)])


def with_ones(X):
    return np.c_[X, np.ones(len(X))]


def documented_outputs(network, X):
    scaled = (np.asarray(X, float) - network.input_offset) / network.input_scale
    linear = np.mean([Net.of(member).outputs(scaled) for member in network.members], axis=0)
    outputs = linear * network.output_scale + network.output_offset
    return np.exp(outputs) if network.output_activation == "exp" else outputs


def finite_differences(function, net, columns, step=1e-6):
    return np.array(
        [
            (function(net.moved(step, c)) - function(net.moved(-step, c))) / (2 * step)
            for c in columns
        ]
    )


class Trainer:
    """Levenberg-Marquardt as docs/method.md states it."""

    def __init__(
        self,
        net,
        X,
        y,
        w,
        *,
        loss="squared",
        alpha=0.0,
        factor=10.0,
        retries=5,
        direction="steepest",
    ):
        self.direction = direction
        self.net, self.X, self.y, self.w = net, X, y, w
        self.loss, self.alpha, self.factor, self.retries = loss, alpha, factor, retries
        self.has_classes = y.ndim == 1
        self.T = np.eye(net.M)[y] if self.has_classes else y
        self.jumps = np.arange(net.n_weights, len(net.p))
        self.origin = np.r_[np.zeros(net.n_weights), net.p[self.jumps]]
        self.penalised = np.ones(len(net.p))
        self.penalised[net.output_biases] = 0
        learned = np.delete(self.jumps.reshape(net.R, -1), (net.R - 1) // 2, axis=0).ravel()
        self.free = np.r_[: net.n_weights] if self.has_classes else np.r_[: net.n_weights, learned]
        self.mu, self.beta, self.gamma, self.delta = 1e-3, 0.1, 0.8, 0.0

    def error(self, net):
        penalty = self.alpha * self.penalised @ (net.p - self.origin) ** 2
        return net.loss(self.X, self.T, self.w, self.loss) + penalty

    def variance(self, net):
        return net.variance(self.X, self.y, self.w)

    def step_weights(self):
        A, g = self.net.normal_equations(self.X, self.T, self.w, self.loss)
        A = (A + self.alpha * np.diag(self.penalised))[np.ix_(self.free, self.free)]
        g = (g + self.alpha * self.penalised * (self.net.p - self.origin))[self.free]
        growth = 2
        while True:
            step = np.linalg.solve(A + self.mu * np.eye(len(g)), -g)
            trial = self.net.moved(step, self.free)
            gain = (self.error(self.net) - self.error(trial)) / -(2 * g @ step + step @ A @ step)
            if gain > 0:
                break
            self.mu *= self.factor or growth
            growth *= 2
        self.mu *= 1 / self.factor if self.factor else max(1 / 3, 1 - (2 * gain - 1) ** 3)
        self.net = trial

    def step_jumps(self):
        slope = self.net.variance_gradient(self.X, self.y, self.w)[self.jumps]
        if self.direction == "agreed":
            of_error = finite_differences(self.error, self.net, self.jumps)
            slope = np.where(slope * of_error > 0, slope, 0)
        E, G, beta = self.error(self.net), self.variance(self.net), self.beta
        first = self.gamma * self.delta - (1 - self.gamma) * beta * slope
        ratio = self.variance(self.net.moved(first, self.jumps)) / G
        self.gamma = 0.0 if ratio > 1.04 else 0.8
        self.beta *= 0.7 if ratio > 1.04 else 1.05 if ratio < 1 else 1
        for retry in range(self.retries + 1):
            self.delta = -beta * 0.3**retry * slope if retry else first
            trial = self.net.moved(self.delta, self.jumps)
            if self.error(trial) < E and self.variance(trial) < G:
                self.net = trial
                self.beta = 2 * beta * 0.3**retry if retry else self.beta
                return
        self.delta = 0.0
        self.beta = beta if self.retries else self.beta

    def iterate(self):
        self.step_weights()
        if self.has_classes:
            self.step_jumps()
        return self.error(self.net)
