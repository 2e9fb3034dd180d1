"""torch-levenberg-marquardt on the same staircase network."""

import itertools

import numpy as np
import torch
import torch_levenberg_marquardt as tlm
from numpy.typing import NDArray

import fastqnn

from .timing import CORES, seconds

torch.set_num_threads(CORES)


class Steps(torch.nn.Module):
    def __init__(self, jumps: NDArray, slope: float, learns_jumps: bool) -> None:
        super().__init__()
        self.slope = slope
        if learns_jumps:
            self.jumps = torch.nn.Parameter(torch.tensor(jumps))
        else:
            self.register_buffer("jumps", torch.tensor(jumps))

    def forward(self, z: torch.Tensor) -> torch.Tensor:
        return torch.tanh(self.slope * (z[..., None] - self.jumps)).mean(dim=-1)


def staircase(network: fastqnn.Network, learns_jumps: bool) -> torch.nn.Module:
    model = torch.nn.Sequential()
    for weights, bias, jumps in network.layers:
        model.append(linear := torch.nn.Linear(*weights.T.shape))
        linear.weight, linear.bias = (torch.nn.Parameter(torch.tensor(a)) for a in (weights, bias))
        if jumps is not None:
            model.append(Steps(jumps, network.slope, learns_jumps))
    return model


class TorchLM:
    def __init__(self, network: fastqnn.Network, X: NDArray, y: NDArray) -> None:
        n_outputs = network.architecture.n_outputs
        targets = y[:, None] if n_outputs == 1 else np.eye(n_outputs)[y]
        self.network = network
        self.X, self.targets = (torch.tensor(a.astype(network.dtype)) for a in (X, targets))
        batches = [None, *(size for size in (256, 1024) if size < len(X))]
        tried = [
            {"solve_method": method, "max_batch_size": batch}
            for method, batch in itertools.product(("cholesky", "solve"), batches)
        ]
        # The loop over rows that replaces vmap is only worth a try on small problems.
        tried += [{"solve_method": "qr"}] + [{**tried[0], "use_vmap": False}] * (
            targets.size < 1200
        )
        self.train(2, tried[0])
        n_steps = 1 if targets.size > 10_000 else 6
        self.fastest = min(tried, key=lambda options: seconds(lambda: self.train(n_steps, options)))

    def train(self, n_steps: int, options: dict | None = None) -> torch.nn.Module:
        model = staircase(self.network, learns_jumps=self.targets.shape[1] == 1)
        module = tlm.training.LevenbergMarquardtModule(
            model, tlm.loss.MSELoss(), **(options or self.fastest)
        )
        for _ in range(n_steps):
            module.training_step(self.X, self.targets)
        return model

    def error(self, model: torch.nn.Module) -> float:
        with torch.no_grad():
            return float(((model(self.X) - self.targets).double() ** 2).sum())
