"""The command line's grammar."""

import argparse
from typing import Any, NoReturn

from .. import __version__

_DATA = (
    "a table (CSV, TSV, Excel, Parquet; - for standard input), a file of curves (.ts, UCR text) or "
    "a folder of speakers"
)


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: error: {message} (see {self.prog} --help)\n")


def _separator(text: str) -> str:
    mark = {"tab": "\t", r"\t": "\t", "space": " "}.get(text, text)
    if len(mark) != 1 or not mark.isascii() or mark in '"\n\r':
        raise argparse.ArgumentTypeError("give one character, or tab or space")
    return mark


def _count(text: str) -> int:
    if not text.isdecimal() or len(text) > 10:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from 0 up")
    return int(text)


def _widths(text: str) -> int | tuple[int, ...]:
    widths = tuple(_count(part.strip()) for part in text.split(","))
    return widths if len(widths) > 1 else widths[0]


def _class_weights(text: str) -> str | dict[str, float]:
    try:
        pairs = (part.rsplit("=", 1) for part in text.split(","))
        return text if text == "balanced" else {label.strip(): float(w) for label, w in pairs}
    except ValueError:
        raise argparse.ArgumentTypeError("give balanced, or weights such as yes=5,no=1") from None


def _add_reading(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("reading a table (each is inferred if left out)").add_argument
    add("--sep", type=_separator, help="the separator: one character, tab or space")
    add("--decimal", choices=[".", ","], metavar="MARK", help="the decimal mark: . or ,")
    add("--encoding", help="such as gbk or cp1250")
    add("--skip-rows", type=_count, metavar="N", help="lines above the header")
    add("--header", action=argparse.BooleanOptionalAction, help="whether a row names the columns")


def _add_jobs(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--jobs", type=int, metavar="N", help="cores to use (default: all)")


def _add_interval(parser: argparse.ArgumentParser, effect: str) -> None:
    parser.add_argument(
        "--interval", type=float, nargs="?", const=0.9, metavar="LEVEL",
        help=f"{effect}, for a regressor (default level: 0.9)",
    )  # fmt: skip


def _add_fit(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("data", metavar="DATA", help=_DATA)
    add("-o", "--output", required=True, metavar="MODEL", help="the model file to write")
    add("--format", choices=["table", "curves", "speakers"], help="default: inferred")
    add("--task", choices=["classification", "regression"], help="default: inferred")
    columns: dict[str, Any] = {"action": "append", "default": [], "metavar": "COLUMN"}
    add(
        "--target", help="what to predict (default: the last column); repeat for several", **columns
    )
    add("--drop", help="leave this column out", **columns)
    add("--keep", help="use this column even if it looks like an identifier", **columns)
    add("--text", help="treat this column as categories", **columns)
    add("--holdout", type=float, default=0.2, metavar="SHARE", help="for the score (default: 0.2)")
    add("--groups", metavar="COLUMN", help="rows that share its value are held out together")
    add(
        "--time-order", nargs="?", const=True, metavar="COLUMN",
        help="hold out the latest rows: by this column, or else in the file's order",
    )  # fmt: skip
    add("--class-weight", type=_class_weights, metavar="WEIGHTS", help="balanced, or yes=5,no=1")
    add("--quiet", action="store_true", help="show no progress bar")
    add = parser.add_argument_group("the network (each has a measured default)").add_argument
    add(
        "--hidden",
        type=_widths,
        metavar="N[,N...]",
        help="units in each hidden layer: 32, or 20,10",
    )
    add(
        "--loss",
        choices=["squared", "huber", "poisson", "log"],
        help="huber bears gross errors in the target; poisson is for counts",
    )
    add("--levels", type=_count, metavar="N", help="steps in each unit")
    add("--members", type=_count, metavar="N", help="networks to average")
    add("--alpha", type=float, help="a fixed penalty")
    add("--max-iter", type=_count, metavar="N")
    add("--solver", choices=["lm", "gd", "penalty", "bqga", "qga"])
    add("--dtype", choices=["float32", "float64"])
    add("--seed", type=_count, default=0, help="default: 0")
    _add_jobs(parser)
    _add_reading(parser)


def _add_model_and_data(parser: argparse.ArgumentParser, data_help: str) -> None:
    parser.add_argument("model", metavar="MODEL")
    parser.add_argument("data", metavar="DATA", help=data_help)
    parser.add_argument(
        "--unknown-below", type=float, metavar="SHARE",
        help="speakers: answer 'unknown' below this familiarity; 0 always gives a name",
    )  # fmt: skip
    _add_jobs(parser)
    _add_reading(parser)


def _add_reproduce(parser: argparse.ArgumentParser) -> None:
    papers = parser.add_subparsers(dest="experiment", required=True)
    speakers = papers.add_parser("speakers", help="the LM paper: Figures 3 to 5 and Table 2")
    speakers.add_argument("folder", metavar="FOLDER", help="recordings, by speaker")
    for paper in (speakers, papers.add_parser("patterns", help="the Bloch paper: Table 1")):
        paper.add_argument("-o", "--output", metavar="DIR", help="default: fastqnn-EXPERIMENT")
        paper.add_argument("--quick", action="store_true", help="fewer and shorter runs")
        paper.add_argument("--seed", type=_count, default=0, help="default: 0")
        _add_jobs(paper)


def build_parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="fastqnn", description="Train and use small neural networks on a CPU.")
    parser.add_argument("--version", action="version", version=f"fastqnn {__version__}")
    command = parser.add_subparsers(dest="command", required=True).add_parser
    command("demo", help="train on handwritten digits, and show the accuracy and the time")
    _add_fit(command("fit", help="train a model, and score it on held-out data"))

    predict = command("predict", help="write a prediction for each row, as CSV")
    _add_model_and_data(predict, f"{_DATA}, or one recording")
    predict.add_argument("-o", "--output", metavar="FILE", help="default: standard output")
    predict.add_argument("--probabilities", action="store_true", help="add a column for each class")
    _add_interval(predict, "add the columns low and high")
    evaluate = command("evaluate", help="score a model on data with targets")
    _add_model_and_data(evaluate, _DATA)
    evaluate.add_argument("--importance", action="store_true", help="show which columns matter")
    evaluate.add_argument("--plots", metavar="DIR", help="draw pictures of the results there")

    export = command("export", help="write a model as C99 or ONNX")
    export.add_argument("model", metavar="MODEL")
    export.add_argument(
        "-o", "--output", required=True, metavar="FILE", help="ending in .c or .onnx"
    )
    export.add_argument("--prefix", help="C: the start of every symbol (default: the file's name)")
    export.add_argument(
        "--input-dtype", choices=["float32", "float64"], help="float32 is faster (default: float64)"
    )
    _add_interval(export, "ONNX: add the outputs std, low and high")
    _add_reproduce(command("reproduce", help="repeat a paper's experiments"))
    return parser
