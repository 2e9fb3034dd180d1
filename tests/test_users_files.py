"""The commands on files as people really have them, and the scores that they print."""

import bz2
import gzip
import lzma
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.metrics import log_loss, roc_auc_score

from fastqnn import load
from fastqnn._cli import scores

QUICK = ("--hidden", 4, "--members", 2, "--quiet")


@pytest.fixture
def frame(command):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"x": rng.normal(size=200).round(3), "code": rng.integers(1, 4, 200)})
    frame["town"] = rng.choice(["北京", "上海", "Total"], 200)
    frame["y"] = (frame.x + 3 * (frame.code == 2) + (frame.town == "上海")).round(3)
    frame.to_csv("data.csv", index=False)
    assert command("fit", "data.csv", "--text", "code", "-o", "model", *QUICK)[0] == 0
    return frame


def fitted(command, frame, *options):
    frame.to_csv("other.csv", index=False)
    status, output, messages = command("fit", "other.csv", "-o", "other", *QUICK, *options)
    assert status == 0, messages
    return output, messages


def score_in(output):
    return float(re.search(r"(?:accuracy|R2) (-?[\d.]+)", output)[1])


def fastqnn(*arguments, **options):
    return subprocess.run([sys.executable, "-m", "fastqnn", *arguments], check=False, **options)


def test_spreadsheets_archives_and_other_types_give_the_clean_result(command, frame):
    expected, data = command("predict", "model", "data.csv")[1], Path("data.csv").read_bytes()
    for suffix, library in {"gz": gzip, "bz2": bz2, "xz": lzma}.items():
        Path(f"data.csv.{suffix}").write_bytes(library.compress(data))
    with pd.ExcelWriter("data.xlsx") as book:
        frame.to_excel(book, index=False, startrow=2)
        book.book.active["A1"] = "A title"
    frame.astype({"code": float}).to_csv("floats.csv", index=False)
    odd = frame.assign(blob=b"\xff", items=[[1]] * 200).set_index(
        pd.Index(range(5, 405, 2), name="key")
    )
    odd.to_parquet("data.parquet")
    pl.from_pandas(frame).with_columns(pl.col("town").cast(pl.Categorical)).write_parquet(
        "polars.pq"
    )
    for name in (
        "data.csv.gz",
        "data.csv.bz2",
        "data.csv.xz",
        "data.xlsx",
        "floats.csv",
        "data.parquet",
        "polars.pq",
    ):
        assert command("predict", "model", name)[:2] == (0, expected), name
    assert "Target: 'y'" in command("fit", "data.parquet", "-o", "other", *QUICK)[2]
    assert load("other").feature_names_in_.tolist() == ["x", "code", "town"]
    Path("cut.csv.gz").write_bytes(gzip.compress(data)[:-40])
    assert "cut.csv.gz is cut short" in command("predict", "model", "cut.csv.gz")[2]


@pytest.mark.skipif(os.name != "posix", reason="needs /dev")
def test_pipes_lose_no_row_and_a_full_disk_is_an_error(command, frame):
    import resource

    expected, data = command("predict", "model", "data.csv")[1], Path("data.csv").read_bytes()
    for name in ("-", "/dev/stdin"):
        assert (
            fastqnn("predict", "model", name, input=data, capture_output=True).stdout.decode()
            == expected
        )
    with open("out.csv", "wb") as out:
        done = fastqnn(
            "predict", "model", "data.csv", stdout=out, stderr=subprocess.PIPE,
            env=os.environ | {"PYTHONUNBUFFERED": "1", "PYTHONDONTWRITEBYTECODE": "1"},
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (500, 500)),
        )  # fmt: skip
    assert done.returncode != 0
    assert b"fastqnn: error" in done.stderr


def test_a_file_in_another_encoding_is_not_predicted_as_unknown(command, frame):
    frame.to_csv("gbk.csv", index=False, encoding="gbk")
    status, _, message = command("predict", "model", "gbk.csv")
    assert status == 1
    assert re.search("column 'town'.*--encoding", message)
    assert (
        command("predict", "model", "gbk.csv", "--encoding", "gbk")[1]
        == command("predict", "model", "data.csv")[1]
    )


def test_every_row_keeps_its_place(command, frame):
    Path("new.csv").write_text("x,code,town\n1,1,北京\n,,\n\n2,1,Total\n,,\n", "utf-8")
    first, _, last = map(float, command("predict", "model", "new.csv")[1].split()[1:])
    assert (first, last) == pytest.approx((1, 2), abs=0.1)


def test_units_must_be_those_of_training(command, frame):
    marked = frame.assign(x=frame.x.astype(str) + "%", code=frame.code.astype(str) + " kg")
    fitted(command, marked)
    expected = command("predict", "other", "other.csv")[1]
    marked.assign(code=frame.code).to_csv("bare.csv", index=False)
    assert command("predict", "other", "bare.csv")[1] == expected
    marked.assign(code=frame.code.astype(str) + " lb").to_csv("pounds.csv", index=False)
    for model, data, column in (
        ("other", "data.csv", "x"),
        ("model", "other.csv", "x"),
        ("other", "pounds.csv", "code"),
    ):
        assert re.search(f"Column '{column}'.*was trained", command("predict", model, data)[2])


@pytest.mark.parametrize(
    ("target", "classes"),
    [
        (
            ["02134", "10001", "00501", "94103", "60601"] * 40,
            ["00501", "02134", "10001", "60601", "94103"],
        ),
        (["none", "1", "2", "2"] * 50, ["1", "2", "none"]),
        (np.arange(200) % 10, [*range(10)]),
        (np.repeat([1, 2, 3, 4, 5], [140, 30, 3, 7, 20]), [1, 2, 3, 4, 5]),
        (np.random.default_rng(0).poisson(2, 200), None),
        (2015 + np.arange(200) % 8, None),
    ],
)
def test_the_task_suits_the_target(command, target, classes):
    fitted(command, pd.DataFrame({"x": np.sin(np.arange(200)), "y": target}), "--holdout", 0)
    assert np.asarray(getattr(load("other"), "classes_", None)).tolist() == classes


def test_copies_groups_and_time_do_not_flatter_the_score(command):
    rng = np.random.default_rng(0)
    people = (
        pd.DataFrame(rng.normal(size=(150, 12)).round(3))
        .add_prefix("x")
        .assign(y=rng.choice(["a", "b"], 150))
    )
    assert score_in(fitted(command, people.loc[people.index.repeat(11)])[0]) < 0.7
    visits = people.loc[people.index.repeat(5)]
    visits.iloc[:, :12] += rng.normal(0, 0.01, (750, 12))
    visits.insert(0, "patient", [f"P{n}" for n in visits.index])
    output, messages = fitted(command, visits)
    assert score_in(output) > 0.9
    assert "--groups 'patient'" in messages
    assert score_in(fitted(command, visits, "--groups", "Patient")[0]) < 0.7
    assert "patient" not in load("other").feature_names_in_
    drift = pd.DataFrame(
        {"when": pd.date_range("2020-01-01", periods=300), "x": rng.normal(size=300)}
    )
    drift["y"] = drift.x + 9 * (drift.index >= 240)
    assert score_in(fitted(command, drift, "--time-order")[0]) < 0
    assert (
        score_in(fitted(command, drift.sample(frac=1, random_state=0), "--time-order", "when")[0])
        < 0
    )


def test_scores_stand_beside_their_baselines(command):
    rng = np.random.default_rng(0)
    rare = pd.DataFrame(rng.normal(size=(1000, 2)), columns=["idle", "risk"])
    rare["y"] = np.where((rare.risk + 2 * rng.normal(size=1000)).rank() > 950, "yes", "no")
    assert "(always 'no': 0.9500)" in fitted(command, rare)[0]
    output = command("evaluate", "other", "other.csv", "--importance", "--plots", "pictures")[1]
    chances = load("other").predict_proba(rare)[:, 1]
    assert "(always 'no': 0.9500)" in output
    assert f"AUC {roc_auc_score(rare.y, chances):.4f}" in output
    assert f"log loss {log_loss(rare.y, chances):.4f} (the classes' shares: 0.1985)" in output
    assert re.search(r"(?s)recall of 'yes' 0\.[01]\d+ on 50 rows.* risk\n.* idle\n", output)
    assert {path.stem for path in Path("pictures").iterdir()} == {
        "confusion",
        "importance",
        "rejection",
    }
    for weights in ("balanced", "yes=19"):
        fitted(command, rare, "--class-weight", weights)
        assert re.search(r"recall of 'yes' 0\.[5-9]", command("evaluate", "other", "other.csv")[1])


def test_a_regressors_baseline_and_pictures(command, frame):
    output = command("evaluate", "model", "data.csv", "--plots", "pictures")[1]
    assert f"(the mean: RMSE {frame.y.std(ddof=0):.5g})" in output
    assert Path("pictures/predictions.png").read_bytes().startswith(b"\x89PNG")


def test_the_area_under_the_curve_is_scikit_learns():
    rng = np.random.default_rng(0)
    numbers, chances = rng.integers(4, size=99), rng.multinomial(8, [0.25] * 4, 99) / 8
    expected = roc_auc_score(numbers, chances, multi_class="ovr")
    assert scores.area_under_curve(numbers, chances) == pytest.approx(expected)


def test_no_foreign_file_is_written_over(command, frame):
    for name, arguments in {
        "app.h": ("export", "model", "-o", "app.c"),
        "main.c": ("export", "model", "-o", "main.c"),
        "notes.txt": ("fit", "data.csv", "-o", "notes.txt"),
    }.items():
        Path(name).write_text("mine")
        status, _, message = command(*arguments)
        assert (status, name in message, Path(name).read_text()) == (1, True, "mine")
    assert [command("export", "model", "-o", "net.c")[0] for _ in range(2)] == [0, 0]


def test_a_row_of_units_is_not_predicted(command, frame):
    header, rows = Path("data.csv").read_text("utf-8").split("\n", 1)
    Path("units.csv").write_text(f"{header}\n-,-,,$\n{rows}", "utf-8")
    status, _, messages = command("predict", "model", "units.csv")
    assert status
    assert "second header row" in messages


def test_dates_with_slashes_and_the_year_first(command, frame):
    times = pd.date_range("2024-01-05 07:05", periods=len(frame))
    fitted(command, frame.assign(when=times), "--target", "y")
    slashed = [f"{t.year}/{t.month}/{t.day} 7:05" for t in times]
    frame.assign(when=slashed).to_csv("slashed.csv", index=False)
    assert command("predict", "other", "slashed.csv") == command("predict", "other", "other.csv")
