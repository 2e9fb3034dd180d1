"""A grid search on a Dask cluster. For several machines, give Client their scheduler's address."""

from distributed import Client, LocalCluster
from joblib import parallel_config
from sklearn.datasets import load_wine
from sklearn.model_selection import GridSearchCV

from fastqnn import QNNClassifier

if __name__ == "__main__":
    search = GridSearchCV(QNNClassifier(random_state=0), {"n_hidden": [4, 16], "n_levels": [1, 3]})
    cluster = LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
    )
    with cluster, Client(cluster), parallel_config(backend="dask"):
        search.fit(*load_wine(return_X_y=True))
    print(f"best accuracy {search.best_score_:.3f} with {search.best_params_}")
