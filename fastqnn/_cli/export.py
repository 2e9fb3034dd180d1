"""`fastqnn export`."""

from argparse import Namespace
from pathlib import Path

from .. import export
from .._model.file import load_model
from ..export._c import refuse_foreign_file
from . import common, say


def run(options: Namespace) -> None:
    output = Path(options.output)
    common.check_output(options.output, options.model)
    if output.suffix == ".c":
        common.refuse_options(options, ("interval",), "C, which takes any level")
        refuse_foreign_file(output)
        export.to_c(load_model(options.model), output, options.prefix, options.input_dtype)
        say(f"Wrote {output} and {output.with_suffix('.h')}.")
    elif output.suffix == ".onnx":
        common.refuse_options(options, ("prefix",), "ONNX")
        export.to_onnx(
            load_model(options.model), output, options.input_dtype or "float64", options.interval
        )
        say(f"Wrote {output}.")
    else:
        raise ValueError(f"The output must end in .c or .onnx, got {output.name!r}.")
