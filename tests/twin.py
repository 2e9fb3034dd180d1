"""Slow, obvious NumPy versions of the network kernels. Nothing here calls them."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit, log_softmax, softmax


@dataclass
class Net:
    """Parameters in the documented order: output weights, hidden weights, jumps (R, H)."""

    p: np.ndarray
    d: int
    H: int
    R: int
    M: int
    slope: float
    activation: str = "tanh"

    @classmethod
    def of(cls, network):
        blocks = [
            np.c_[network.output_weights, network.output_bias],
            np.c_[network.hidden_weights, network.hidden_bias],
            network.jumps.T,
        ]
        (H, d), R, M = network.hidden_weights.shape, network.jumps.shape[1], len(blocks[0])
        p = np.concatenate(blocks, axis=None).astype(float)
        return cls(p, d, H, R, M, network.slope, network.activation)

    @property
    def n_weights(self):
        return len(self.p) - self.R * self.H

    @property
    def W(self):
        return self.p[: self.M * (self.H + 1)].reshape(self.M, -1)

    @property
    def V(self):
        return self.p[self.W.size : self.n_weights].reshape(self.H, -1)

    def moved(self, step, columns):
        p = self.p.copy()
        p[columns] += step
        return replace(self, p=p)

    def levels(self, X):
        """f and f' for each sample, level and unit."""
        jumps = self.p[self.n_weights :].reshape(self.R, self.H)
        u = self.slope * ((with_ones(X) @ self.V.T)[:, None, :] - jumps)
        if self.activation == "tanh":
            return np.tanh(u), 1 - np.tanh(u) ** 2
        return expit(u), expit(u) * expit(-u)

    def hidden(self, X):
        return self.levels(X)[0].mean(axis=1)

    def outputs(self, X):
        return with_ones(self.hidden(X)) @ self.W.T

    def jacobian(self, X):
        """(K, M, all parameters)."""
        K, slopes = len(X), self.levels(X)[1] * self.slope / self.R
        W = self.W[:, :-1]
        blocks = [
            np.einsum("im,kj->kimj", np.eye(self.M), with_ones(self.hidden(X))),
            np.einsum("ij,kj,ka->kija", W, slopes.sum(axis=1), with_ones(X)),
            np.einsum("ij,krj->kirj", W, -slopes),
        ]
        return np.concatenate([block.reshape(K, self.M, -1) for block in blocks], axis=2)

    def loss(self, X, T, w, loss):
        if loss == "log":
            return -2 * w @ (T * log_softmax(self.outputs(X), axis=1)).sum(axis=1)
        return w @ ((self.outputs(X) - T) ** 2).sum(axis=1)

    def normal_equations(self, X, T, w, loss):
        J, y = self.jacobian(X), self.outputs(X)
        curved = J
        if loss == "log":
            y = softmax(y, axis=1)
            curved = y[:, :, None] * (J - np.einsum("ki,kip->kp", y, J)[:, None])
        weighted = (J * w[:, None, None]).reshape(-1, len(self.p))
        return weighted.T @ curved.reshape(weighted.shape), weighted.T @ (y - T).ravel()

    def distances(self, X, classes, w):
        h = self.hidden(X)
        for c in np.unique(classes[w > 0]):
            h[classes == c] -= np.average(h[classes == c], axis=0, weights=w[classes == c])
        return h

    def variance(self, X, classes, w):
        return w @ (self.distances(X, classes, w) ** 2).sum(axis=1)

    def variance_gradient(self, X, classes, w):
        """(R, H)."""
        distances, slopes = self.distances(X, classes, w), self.levels(X)[1]
        return -2 * self.slope / self.R * np.einsum("k,kj,krj->rj", w, distances, slopes)


def with_ones(X):
    return np.c_[X, np.ones(len(X))]


def documented_outputs(network, X):
    scaled = (np.asarray(X, float) - network.input_offset) / network.input_scale
    return Net.of(network).outputs(scaled) * network.output_scale + network.output_offset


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
        self.penalised[net.H : net.W.size : net.H + 1] = 0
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
        slope = self.net.variance_gradient(self.X, self.y, self.w).ravel()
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
