"""Writes iris.c and iris.h, for c_host.c."""

from sklearn.datasets import load_iris

from fastqnn import QNNClassifier, export

iris = load_iris()
model = QNNClassifier(8, random_state=0).fit(iris.data, iris.target_names[iris.target])
export.to_c(model, "iris.c")
