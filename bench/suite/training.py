import numpy as np

import fastqnn

from .workloads import PAPER, make_data, plain_model


class _Fit:
    def time_fit(self, *_):
        self.model.fit(self.X, self.y, self.weights)

    def peakmem_fit(self, *_):
        self.time_fit()

    def track_error(self, *_):
        self.time_fit()
        return self.model.history_["error"][-1]


class Shapes(_Fit):
    """Ten iterations with the automatic linear solver: rows, inputs, hidden, outputs, levels."""

    params = (
        [
            (*PAPER, 3),
            (8192, 8, 30, 1, 3),
            (150, 4, 6, 3, 3),
            (3001, 1, 17, 1, 6),
            (1501, 200, 23, 2, 2),
            (4003, 13, 33, 50, 1),
            (38, 5000, 20, 2, 3),
            (81920, 8, 30, 1, 3),
        ],
        ["float32", "float64"],
    )
    param_names = ("shape", "dtype")

    def setup(self, shape, dtype):
        self.X, self.y = make_data(shape[:4])
        self.weights = 1 + np.arange(shape[0]) % 2
        self.model = plain_model(shape[:4], dtype, "auto", n_levels=shape[4], max_iter=10)


class Solvers(_Fit):
    params = (["cholesky", "dual", "cg", "gd", "penalty", "bqga", "qga"], ["squared", "log"])
    param_names = ("solver", "loss")

    def setup(self, solver, loss):
        shape, self.weights = (400, 9, 14, 3), None
        self.X, self.y = make_data(shape)
        self.model = plain_model(shape, "float64", solver, loss=loss, max_iter=15)
        if solver not in ("cholesky", "dual", "cg"):
            self.model.set_params(solver=solver).fit(self.X, self.y)


class Defaults(_Fit):
    params = ([1, 5], [1, 2])
    param_names = ("outputs", "n_jobs")

    def setup(self, n_outputs, n_jobs):
        X, y = make_data((4000, 10, 0, n_outputs))
        self.X, self.y, self.test, self.weights = X[:2000], y[:2000], (X[2000:], y[2000:]), None
        estimator = fastqnn.QNNRegressor if n_outputs == 1 else fastqnn.QNNClassifier
        self.model = estimator(random_state=0, n_jobs=n_jobs)

    def track_error(self, *_):
        return 1 - self.model.fit(self.X, self.y).score(*self.test)


class DepthAndLosses(_Fit):
    params = (["cholesky", "dual", "cg"], ["squared", "huber", "poisson"])
    param_names = ("solver", "loss")

    def setup(self, solver, loss):
        if not hasattr(fastqnn, "Layer"):
            raise NotImplementedError("This commit has one layer and one loss.")
        shape, self.weights = (600, 8, (20, 10), 1), None
        self.X, y = make_data(shape)
        self.y = np.exp(y)
        self.model = plain_model(shape, "float32", solver, loss=loss, max_iter=10)
