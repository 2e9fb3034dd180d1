"""torch-levenberg-marquardt on the same staircase network."""

import itertools

import numpy as np
import torch
import torch_levenberg_marquardt as tlm
from numpy.typing import NDArray

import fastqnn

from .timing import CORES, seconds

torch.set_num_threads(CORES)


class Staircase(torch.nn.Module):
    def __init__(self, network: fastqnn.Network, learns_jumps: bool) -> None:
        super().__init__()
        for name in ("hidden_weights", "hidden_bias", "output_weights", "output_bias", "jumps"):
            values = torch.tensor(getattr(network, name))
            if name == "jumps" and not learns_jumps:
                self.register_buffer(name, values)
            else:
                self.register_parameter(name, torch.nn.Parameter(values))
        self.slope = network.slope

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        z = torch.nn.functional.linear(x, self.hidden_weights, self.hidden_bias)
        hidden = torch.tanh(self.slope * (z[..., None] - self.jumps)).mean(dim=-1)
        return torch.nn.functional.linear(hidden, self.output_weights, self.output_bias)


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

    def train(self, n_steps: int, options: dict | None = None) -> Staircase:
        model = Staircase(self.network, learns_jumps=self.targets.shape[1] == 1)
        module = tlm.training.LevenbergMarquardtModule(
            model, tlm.loss.MSELoss(), **(options or self.fastest)
        )
        for _ in range(n_steps):
            module.training_step(self.X, self.targets)
        return model

    def error(self, model: Staircase) -> float:
        with torch.no_grad():
            return float(((model(self.X) - self.targets).double() ** 2).sum())
