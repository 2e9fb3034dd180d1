import contextlib
import io
import tempfile
from pathlib import Path

import numpy as np

from fastqnn import export, load, load_network
from fastqnn._cli import main

from .workloads import make_data


class Files:
    """Model files, exports and commands, on a table of 20,000 rows and 12 inputs."""

    def setup(self):
        self.temporary = tempfile.TemporaryDirectory()
        self.folder = Path(self.temporary.name)
        header = ",".join("abcdefghijklm")
        self.table, self.path = self.folder / "data.csv", self.folder / "model"
        self.values = np.column_stack(make_data((20_000, 12, 0, 4)))
        np.savetxt(self.table, self.values, "%.6g", ",", header=header, comments="")
        self.time_fit_command()
        self.model = load(self.path)

    def teardown(self):
        self.temporary.cleanup()

    def _command(self, *arguments):
        with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
            if main(list(map(str, arguments))):
                raise RuntimeError(f"{arguments} failed")

    def time_save(self):
        self.model.save(self.folder / "copy")

    def time_load(self):
        load(self.path)

    def time_load_network(self):
        load_network(self.path)

    def time_table_model(self):
        self.model.predict(self.values[:, :-1])

    def time_export_c(self):
        export.to_c(self.model, self.folder / "model.c")

    def time_export_onnx(self):
        export.to_onnx(self.model, self.folder / "model.onnx")

    def time_fit_command(self):
        self._command("fit", self.table, "-o", self.path, "--alpha", 1, "--max-iter", 2)

    def time_predict_command(self):
        self._command("predict", self.path, self.table)

    def time_evaluate_command(self):
        self._command("evaluate", self.path, self.table)


class StartUp:
    def timeraw_help(self):
        return "from fastqnn._cli import build_parser; build_parser().format_help()"

    def timeraw_first_fit(self):
        return "import fastqnn; fastqnn.QNNRegressor(2).fit([[0], [1], [2]], [0, 1, 2])"
