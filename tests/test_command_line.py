import io
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import r2_score, root_mean_squared_error

from fastqnn import QNNRegressor, load
from fastqnn._cli import scores

from .helpers import class_data, run_python, smooth_data, wave_data

QUICK = ("--hidden", 6, "--members", 2, "--quiet")


@pytest.fixture
def frame(command):
    X, y = class_data(240)
    frame = pd.DataFrame(X.round(4), columns=["a", "b", "c", "d"])
    frame.insert(0, "id", range(240))
    frame["town"] = np.where(X[:, 0] > 0, "north", "south")
    frame["size"] = smooth_data(240)[1].round(4)
    frame["species"] = np.array(['a"b', "=1+1", "北京"])[y]
    frame.loc[3, "d"] = np.nan
    frame.to_csv("data.csv", index=False)
    return frame


def score_in(output):
    return float(re.search(r"(accuracy:?|R2) ([\d.]+)", output)[2])


def test_the_demo(command):
    status, output, _ = command("demo")
    assert status == 0
    assert score_in(output) > 0.96
    assert re.search("avx512|avx2|portable", output)


def test_help_imports_nothing_heavy():
    code = (
        "import sys; from fastqnn import _cli; _cli.build_parser(); print('numpy' in sys.modules)"
    )
    assert run_python(code).strip() == "False"


def test_commands_on_a_model_of_tables_import_neither_scikit_learn_nor_scipy(command, frame):
    frame.to_csv("data.csv", index=False)
    command("fit", "data.csv", "--target", "species", "-o", "model", *QUICK)
    code = """
import sys, fastqnn
from fastqnn._cli import main
assert main(["predict", *sys.argv[1:]]) == main(["evaluate", *sys.argv[1:]]) == 0
print(fastqnn.load_network(sys.argv[1]).parameters.sum(), {"sklearn", "scipy"} & set(sys.modules))
"""
    last = run_python(code, Path("model").resolve(), Path("data.csv").resolve()).splitlines()[-1]
    assert last == f"{load('model').network_.parameters.sum()} set()"


@pytest.mark.parametrize("shape", [(9,), (9, 3)])
def test_scores_are_scikit_learns(shape):
    truth, predicted = np.random.default_rng(0).normal(size=(2, *shape))
    if len(shape) > 1:
        truth[:, 1:] = predicted[:, 2] = 4
    expected = root_mean_squared_error(truth, predicted), r2_score(truth, predicted)
    assert tuple(scores.errors(truth, predicted).values()) == pytest.approx(expected)


def test_classes_from_fit_to_predict(command, frame):
    frame.assign(species=frame.species.where(frame.id != 5)).to_csv("gap.csv", index=False)
    status, output, messages = command(
        "fit", "gap.csv", "--target", "Species", "-o", "model", *QUICK
    )
    assert status == 0
    assert score_in(output) > 0.7
    for notice in (
        "classification of 'species'",
        "'id' (an identifier)",
        "empty or NA; the first is on line 7",
    ):
        assert notice in messages
    output = command("predict", "model", "data.csv", "--probabilities")[1]
    expected = [label.replace("=", "'=") for label in load("model").predict(frame)]
    assert pd.read_csv(io.StringIO(output)).prediction.tolist() == expected
    assert score_in(command("evaluate", "model", "data.csv")[1]) > 0.8

    frame.iloc[:, -2::-1].rename(columns=str.upper).to_csv(
        "other.csv", sep=";", decimal=",", index=False
    )
    assert command("predict", "model", "other.csv", "--probabilities")[1] == output
    frame.assign(town="east").to_csv("new.csv", index=False)
    status, _, messages = command("predict", "model", "new.csv", "-o", "out.csv")
    assert (status, len(pd.read_csv("out.csv"))) == (0, 240)
    assert "'east'" in messages


def test_regression_and_export(command, frame):
    status, output, messages = command(
        "fit", "data.csv", "--drop", "species", "--drop", "town", "-o", "model", *QUICK
    )
    assert "regression of 'size'" in messages
    assert score_in(output) > 0.9
    assert [command("export", "model", "-o", name)[0] for name in ("m.c", "m.onnx", "m.txt")] == [
        0,
        0,
        1,
    ]
    status, _, messages = command(
        "fit", "data.csv", "--target", "size", "--target", "a", "-o", "two", "--hidden", 3
    )
    assert (status, "Training:" in messages) == (0, True)
    assert command("predict", "two", "data.csv")[1].startswith("prediction_size,prediction_a\n")


def test_depth_and_losses(command, frame):
    frame["visits"] = np.round(2 * np.exp(np.tanh(frame["size"]))).astype(int)
    frame[["a", "b", "c", "visits"]].to_csv("counts.csv", index=False)
    _, output, messages = command(
        "fit", "counts.csv", "--hidden", "6,4", "--loss", "poisson", "-o", "model", "--quiet"
    )
    assert (score_in(output) > 0.8, "regression of 'visits'" in messages) == (True, True)
    assert (load("model").network_.widths[0], load("model").loss) == ((6, 4), "poisson")
    predicted = pd.read_csv(io.StringIO(command("predict", "model", "counts.csv")[1])).prediction
    np.testing.assert_allclose(predicted, load("model").predict(frame))
    assert command("export", "model", "-o", "m.c")[0] == 0


def test_copies_of_a_row_do_not_flatter_the_held_out_score(command):
    noise = np.random.default_rng(0).normal(size=(40, 4)).repeat(4, axis=0)
    pd.DataFrame(noise, columns=list("abcd")).to_csv("copies.csv", index=False)
    output = command("fit", "copies.csv", "-o", "model", "--alpha", 1e-3, "--quiet")[1]
    assert "R2 -" in output


@pytest.mark.parametrize("labels", [["1", "1.0", "1.1"], ["NA", "EU", "AS"], ["01", "02", "3"]])
def test_text_keeps_labels_as_they_are_spelt(command, labels):
    pd.DataFrame({"x": [0.5, 1.5, 2.5] * 20, "y": labels * 20}).to_csv("all.csv", index=False)
    pd.DataFrame({"x": [0.5], "y": labels[:1]}).to_csv("one.csv", index=False)
    command("fit", "all.csv", "--text", "y", "-o", "model", *QUICK)
    assert sorted(load("model").classes_) == sorted(labels)
    assert [score_in(command("evaluate", "model", name)[1]) for name in ("all.csv", "one.csv")] == [
        1,
        1,
    ]


def test_a_model_fitted_in_python(command, frame):
    named = QNNRegressor(4).fit(frame[["b", "a"]], frame["size"])
    named.save("named")
    QNNRegressor(4).fit(frame[["b", "a"]].to_numpy(), frame["size"]).save("bare")
    predicted = pd.read_csv(io.StringIO(command("predict", "named", "data.csv")[1])).prediction
    np.testing.assert_allclose(predicted, named.predict(frame[["b", "a"]]))
    assert "no column names" in command("predict", "bare", "data.csv")[2]
    frame[["b", "a", "size"]].to_csv("three.csv", index=False)
    assert (
        min(score_in(command("evaluate", name, "three.csv")[1]) for name in ("named", "bare")) > 0.4
    )


@pytest.mark.parametrize("name", ["waves.ts", "waves.tsv"])
def test_curves(command, tmp_path, name):
    lines = [] if name.endswith("tsv") else ["@classLabel true 0 1", "@data"]
    curves, classes = wave_data([12, 15] * 20)
    for curve, label in zip(curves, classes, strict=True):
        cells = list(map(str, curve[0]))
        lines.append(
            "\t".join([str(label), *cells])
            if name.endswith("tsv")
            else f"{','.join(cells)}:{label}"
        )
    (tmp_path / name).write_text("\n".join(lines))
    assert score_in(command("fit", name, "-o", "model", *QUICK)[1]) == 1
    assert command("predict", "model", name)[1].split() == ["prediction", *map(str, classes)]
    assert score_in(command("evaluate", "model", name)[1]) == 1


def test_speakers(command, voice_folder):
    assert score_in(command("fit", voice_folder, "-o", "model", "--max-iter", 12, *QUICK)[1]) == 1
    found = pd.read_csv(io.StringIO(command("predict", "model", voice_folder / "bo")[1]))
    assert found.prediction.tolist() == ["bo"] * 4
    assert (
        "unknown" in command("predict", "model", voice_folder / "bo/0.wav", "--unknown-below", 1)[1]
    )
    assert score_in(command("evaluate", "model", voice_folder)[1]) == 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("fit absent.csv -o model", "absent.csv: No such file"),
        ("fit data.csv", "required: -o"),
        ("fit data.csv -o data.csv", "is an input"),
        ("fit data.csv -o nowhere/model", "no folder"),
        ("fit data.csv -o model --target colour", "no column 'colour'"),
        ("fit data.csv -o model --task regression", "line 2, column 'species'"),
        ("fit data.csv -o model --target size --task classification", "too many"),
        ("fit data.csv -o model --encoding klingon", "--encoding"),
        ("fit data.csv -o model --hidden 0", "n_hidden"),
        ("fit data.csv -o model --hidden 4,x", "'x' is not a whole number"),
        ("fit data.csv -o model --target size --loss poisson", "column 'size': '-"),
        ("fit data.csv -o model --task classification --loss huber", "is for regression"),
        ("fit . -o model", "no recordings"),
        ("predict data.csv data.csv", "not a fastqnn model"),
        ("reproduce speakers .", "no recordings"),
    ],
)
def test_a_mistake_gives_one_line(command, frame, arguments, message):
    status, output, messages = command(*arguments.split())
    assert (bool(status), output) == (True, "")
    assert message in messages.splitlines()[-1]
    assert messages.count("error:") == 1


def test_reproduce_patterns(command):
    status, output, _ = command("reproduce", "patterns", "--quick", "-o", "out")
    table = pd.read_csv("out/table1_max.csv", index_col="method")
    assert (status, "629.2" in output) == (0, True)
    assert (
        table.loc["BQGA, default step", "converged"]
        == table.loc["LM from [-10, 10]", "converged"]
        == "2/2"
    )


def test_reproduce_speakers(command, voice_folder, tmp_path):
    assert command("reproduce", "speakers", voice_folder, "--quick", "-o", "out")[0] == 0
    errors = pd.read_csv("out/figure3.csv")
    assert (errors["LM"] < errors[["gradient descent", "penalty"]].min(axis=1)).all()
    assert pd.read_csv("out/table2.csv", index_col="trainer").loc["LM", "mean"] == 1
    assert len(list(tmp_path.glob("out/*.png"))) == 4
