"""Many small fits, streams and rows in chunks."""

import tempfile
from pathlib import Path

import numpy as np

import fastqnn

from .workloads import make_data, plain_model


class ManyFits:
    def setup(self):
        self.shape = (200, 3, 8, 1)
        self.datasets = [make_data(self.shape)] * 200

    def time_fit_many(self):
        fastqnn.fit_many(plain_model(self.shape, "float64"), self.datasets)

    def time_small_default_fit(self):
        fastqnn.QNNRegressor(n_jobs=1, random_state=0).fit(*self.datasets[0])


class Stream:
    def setup(self):
        self.X, self.y = make_data((20_000, 10, 0, 1))

    def time_partial_fit(self):
        model = fastqnn.QNNRegressor(random_state=0)
        for X, y in zip(np.split(self.X, 40), np.split(self.y, 40), strict=True):
            model.partial_fit(X, y)


class Chunks:
    shape = (600_000, 4, 5, 1)

    def setup(self):
        self.folder = tempfile.TemporaryDirectory()
        X, self.y = make_data(self.shape)
        np.save(path := Path(self.folder.name, "X.npy"), X)
        self.X, self.model = (
            np.load(path, mmap_mode="r"),
            plain_model(self.shape, "float64", max_iter=2),
        )

    def teardown(self):
        del self.X
        self.folder.cleanup()

    def time_memory_map(self):
        self.model.fit(self.X, self.y)

    def peakmem_default_on_a_memory_map(self):
        fastqnn.QNNRegressor(n_members=1, random_state=0).fit(self.X, self.y)

    def time_dask(self):
        import dask.array as da

        self.model.fit(da.from_array(self.X, (100_000, 4), name=False), self.y)


class Surrogate:
    def setup(self):
        X = np.random.default_rng(0).uniform(1, 2, (20_000, 4))
        self.X, self.y = X, X[:, 0] * X[:, 1] ** 2 / X[:, 2] + X[:, 3]
        self.model = fastqnn.QNNRegressor(random_state=0).fit(X[:100], self.y[:100])

    def time_fit(self):
        fastqnn.QNNRegressor(random_state=0).fit(self.X[:100], self.y[:100])

    def time_error_bars(self):
        self.model.predict(self.X, return_std=True)

    def time_gradients(self):
        self.model.input_gradients(self.X)
