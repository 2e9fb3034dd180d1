"""The part of an estimator that predicts.

It needs no scikit-learn, whose import takes longer than the rest of a short command.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastqnn_kernels.settings import Readout

from .._files.saveable import check_loaded
from .._network import Network

_OUTPUTS, _BEST = int(Readout.OUTPUTS), int(Readout.BEST)


class FittedNetwork:
    n_jobs: int | None
    network_: Network
    n_features_in_: int
    n_members_: int
    _start_jumps: NDArray

    def _require_fit(self) -> None:
        """One that was read from a file is always fitted."""

    def _network_inputs(self, X: Any) -> NDArray:
        return X

    def _run(self, X: Any, readout: int) -> NDArray:
        if "network_" not in vars(self):
            self._require_fit()
        return self.network_._predictor.run(
            self._network_inputs(X), None, readout, self.n_jobs, True
        )

    def _count_inputs(self) -> int:
        return self.n_features_in_

    def _count_outputs(self) -> int:
        raise NotImplementedError

    def _check_loaded(self) -> None:
        network, names = self.network_, vars(self).get("feature_names_in_", ())
        check_loaded(
            network=isinstance(network, Network),
            inputs=self._count_inputs() == network.architecture.n_inputs,
            outputs=self._count_outputs() == network.architecture.n_outputs,
            names=len(names) in (0, vars(self).get("n_features_in_"))
            and set(map(type, names)) <= {str},
            jumps=self._start_jumps.shape
            == (network.jumps.shape[1], len(network.jumps) / self.n_members_),
        )


class FittedRegressor(FittedNetwork):
    n_outputs_: int
    _flat_output: bool

    def _count_outputs(self) -> int:
        return self.n_outputs_

    def predict(self, X: Any) -> NDArray[np.float64]:
        """The predicted values: (K,) if the targets were 1-D, and otherwise (K, M)."""
        outputs = self._run(X, _OUTPUTS)
        return outputs.ravel() if self._flat_output else outputs


class FittedClassifier(FittedNetwork):
    classes_: NDArray
    _fitted_loss: str

    def _count_outputs(self) -> int:
        return len(self.classes_)

    def _check_loaded(self) -> None:
        super()._check_loaded()
        check_loaded(
            classes=self.classes_.ndim == 1
            and len(set(self.classes_.tolist())) == len(self.classes_) > 1,
            loss=self._fitted_loss in ("log", "squared"),
        )

    def predict(self, X: Any) -> NDArray:
        """The class with the largest output, for each row."""
        best = self._run(X, _BEST)
        return self.classes_[best]

    def predict_proba(self, X: Any) -> NDArray[np.float64]:
        """Class probabilities (K, M). Under squared error, the positive outputs' shares."""
        is_log = vars(self).get("_fitted_loss") == "log"
        return self._run(X, Readout.SOFTMAX if is_log else Readout.SHARES)
