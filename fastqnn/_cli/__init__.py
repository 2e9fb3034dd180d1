"""The `fastqnn` command. Only the chosen sub-command's module is imported, so --help is quick."""

import io
import os
import sys
import warnings
from collections.abc import Sequence
from importlib import import_module

from .arguments import build_parser
from .pipes import rereadable


def say(message: object) -> None:
    print(message, file=sys.stderr, flush=True)


def _one_line(error: BaseException) -> str:
    if isinstance(error, OSError) and error.filename is not None:
        return f"{error.filename}: {error.strerror}."
    return " ".join(str(error).split()) or type(error).__name__


def main(argv: Sequence[str] | None = None) -> int:
    options = build_parser().parse_args(argv)
    if isinstance(raw := getattr(sys.stdout, "buffer", None), io.RawIOBase):
        # Unbuffered, a write to a full disk would stop short without an error.
        sys.stdout = io.TextIOWrapper(io.BufferedWriter(raw))
    if hasattr(sys.stdout, "reconfigure"):
        sys.stdout.reconfigure(encoding="utf-8", errors="surrogateescape")
    try:
        with warnings.catch_warnings(), rereadable(options):
            warnings.showwarning = lambda message, *_, **__: say(f"Warning: {message}")
            import_module(f".{options.command}", __name__).run(options)
        sys.stdout.flush()
    except BrokenPipeError:
        # The reader has left, as `head` does. Without this, Python complains at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (ValueError, OSError, ImportError, MemoryError) as error:
        say(f"fastqnn: error: {_one_line(error)}")
        return 1
    except KeyboardInterrupt:
        say("fastqnn: interrupted.")
        return 130
    return 0
