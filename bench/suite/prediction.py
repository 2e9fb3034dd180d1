import numpy as np

from .workloads import PAPER, make_data, plain_model


class Predict:
    params = ([1, 100_000], [1, 3], ["float32", "float64"])
    param_names = ("rows", "levels", "dtype")

    def setup(self, n_rows, n_levels, dtype):
        self.model = plain_model(PAPER, dtype, "cg", n_levels=n_levels, max_iter=1, loss="log")
        self.model.fit(*make_data(PAPER))
        self.X = np.random.default_rng(0).standard_normal((n_rows, 28), dtype)
        self.out = np.empty((n_rows, 10), dtype)

    def time_network(self, *_):
        self.model.network_(self.X, self.out)

    def time_predict(self, *_):
        self.model.predict(self.X)

    def time_predict_proba(self, *_):
        self.model.predict_proba(self.X)

    def peakmem_predict(self, *_):
        self.model.predict(self.X)
