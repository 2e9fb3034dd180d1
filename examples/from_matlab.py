"""Curve fitting as with MATLAB's fitnet: first as trainlm does it, then with the defaults."""

import numpy as np
from sklearn.model_selection import train_test_split

from fastqnn import LevenbergMarquardt, QNNRegressor

rng = np.random.default_rng(0)
X = rng.uniform(-3, 3, (600, 2))  # a row for each sample: the transpose of MATLAB's layout
y = np.sin(X[:, 0]) * np.cos(X[:, 1]) + 0.1 * rng.normal(size=600)
X, X_test, y, y_test = train_test_split(X, y, test_size=0.15, random_state=0)

# fitnet(10, 'trainlm'), with a validation set and max_fail = 6.
X_train, X_val, y_train, y_val = train_test_split(X, y, test_size=0.15, random_state=0)
like_trainlm = QNNRegressor(
    n_hidden=10,
    n_levels=1,
    slope=1.0,
    solver=LevenbergMarquardt("cholesky", damping=1e-3, damping_factor=10),
    alpha=0.0,
    max_iter=1000,
    n_iter_no_change=6,
    random_state=0,
).fit(X_train, y_train, X_val=X_val, y_val=y_val)

# In place of trainbr: the penalty is chosen for you, and every row is trained on.
automatic = QNNRegressor(random_state=0).fit(X, y)

for name, model in (("like trainlm", like_trainlm), ("defaults", automatic)):
    print(f"{name}: R2 {model.score(X_test, y_test):.3f}, stopped by {model.stop_reason_}")
