import numpy as np
import pandas as pd

import fastqnn

from .workloads import PAPER, make_data, make_network, plain_model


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


class Answers:
    def setup(self):
        X, y = make_data((50_000, *PAPER[1:]))
        self.frame, self.groups = pd.DataFrame(X).add_prefix("x"), np.arange(len(X)) // 50
        self.one_row = self.frame[:1]
        self.model = plain_model(PAPER, "float32", "cg", max_iter=1).fit(self.frame[:999], y[:999])

    def time_one_row_of_a_data_frame(self):
        self.model.predict(self.one_row)

    def time_predict_or_reject(self):
        self.model.predict_or_reject(self.frame, 0.1)

    def time_predict_groups(self):
        self.model.predict_groups(self.frame, self.groups)


class PredictDeep:
    params, param_names = [1, 100_000], ("rows",)

    def setup(self, n_rows):
        if not hasattr(fastqnn, "Layer"):
            raise NotImplementedError("This commit has one layer.")
        self.network = make_network((n_rows, 28, (64, 64), 10), "float32")
        self.X = np.random.default_rng(0).standard_normal((n_rows, 28), "float32")

    def time_network(self, _):
        self.network(self.X)
