"""Standard input and pipes, which can be read only once."""

import os
import sys
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

_MOST_BYTES, _BLOCK_BYTES = 1 << 30, 1 << 20


@dataclass(frozen=True)
class _Copy:
    """A path that messages show under the pipe's name."""

    path: str
    name: str

    def __fspath__(self) -> str:
        return self.path

    def __str__(self) -> str:
        return self.name


@contextmanager
def rereadable(options: Namespace) -> Iterator[None]:
    data = getattr(options, "data", "")
    if data != "-" and (os.path.isfile(data) or os.path.isdir(data) or not os.path.exists(data)):
        yield
        return
    from tempfile import TemporaryDirectory

    with TemporaryDirectory() as folder:
        path = os.path.join(folder, os.path.basename(data))
        options.data = _Copy(path, "standard input" if data == "-" else data)
        with (
            sys.stdin.buffer if data == "-" else open(data, "rb") as pipe,
            open(path, "wb") as copy,
        ):
            while copy.write(pipe.read(_BLOCK_BYTES)):
                if copy.tell() > _MOST_BYTES:
                    raise ValueError(f"{options.data} is longer than the limit of 1 GiB.")
        yield
