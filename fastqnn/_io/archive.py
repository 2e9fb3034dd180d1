"""The model file's container: an uncompressed ZIP of one JSON document and NumPy arrays."""

import io
import json
import math
import os
import zipfile
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import __version__
from .atomic import replacing

MAX_FILE_BYTES = 1 << 30
MAX_JSON_BYTES = 64 << 20
_DOCUMENT = "fastqnn.json"
# The document's name stands here in the first ZIP header, so even a cut file shows what it was.
_NAME_AT = slice(30, 30 + len(_DOCUMENT))


class ModelFileError(ValueError):
    """The file is foreign, damaged, too large or from a newer release."""


def write_archive(
    path: str | os.PathLike, version: int, entries: dict[str, Any], arrays: dict[str, NDArray]
) -> None:
    document = {"format_version": version, "written_by": __version__, **entries}
    text = json.dumps(document, allow_nan=False).encode()
    with replacing(path) as file:
        with zipfile.ZipFile(file, "w") as archive:
            archive.writestr(zipfile.ZipInfo(_DOCUMENT), text)
            for name, array in arrays.items():
                with archive.open(zipfile.ZipInfo(name), "w") as entry:
                    np.lib.format.write_array(entry, np.ascontiguousarray(array), (1, 0), False)
        if len(text) > MAX_JSON_BYTES or file.tell() > MAX_FILE_BYTES:
            raise ValueError("The model is over the file's limits: 1 GiB, with 64 MiB of JSON.")


def _read_array(data: bytes) -> NDArray:
    stream = io.BytesIO(data)
    np.lib.format.read_magic(stream)
    shape, fortran_order, dtype = np.lib.format.read_array_header_1_0(stream)
    if fortran_order or dtype.kind not in "biufSUmM" or dtype.itemsize == 0:
        raise ValueError(f"it holds an array of the unsupported type {dtype}")
    if math.prod(shape) * dtype.itemsize != len(data) - stream.tell() or (
        0 in shape[1:] and shape[0] > 0
    ):
        raise ValueError(f"an array declares the shape {shape}, but holds {len(data)} bytes")
    return (
        np.frombuffer(data, dtype, offset=stream.tell())
        .reshape(shape)
        .astype(dtype.newbyteorder("="))
    )


def _is_ours(start: bytes) -> bool:
    return start.startswith(b"PK") and start[_NAME_AT] == _DOCUMENT.encode()


def is_model_file(path: str | os.PathLike) -> bool:
    with open(path, "rb") as file:
        return _is_ours(file.read(_NAME_AT.stop))


def read_archive(path: str | os.PathLike, newest: int) -> tuple[Any, dict[str, NDArray]]:
    """Memory in use never exceeds a few times the file's own size, whatever the file declares."""
    with open(path, "rb") as file:
        size, start = os.fstat(file.fileno()).st_size, file.read(_NAME_AT.stop)
        if len(start) < _NAME_AT.stop and b"PK\x03\x04".startswith(start[:4]):
            raise ModelFileError(f"{path} is {'truncated' if start else 'empty'}.")
        if not _is_ours(start):
            raise ModelFileError(f"{path} is not a fastqnn model file.")
        if size > MAX_FILE_BYTES:
            raise ModelFileError(f"{path} is larger than the limit of 1 GiB.")
        try:
            with zipfile.ZipFile(file) as archive:
                return _read_entries(archive, size, path, newest)
        except ModelFileError:
            raise
        except Exception as error:
            # zipfile, json and NumPy's header parser raise a dozen types between them.
            raise ModelFileError(f"{path} is truncated or damaged: {error}") from error


def _read_entries(
    archive: zipfile.ZipFile, size: int, path: Any, newest: int
) -> tuple[Any, dict[str, NDArray]]:
    entries, first = archive.infolist(), archive.getinfo(_DOCUMENT)
    if first.file_size > MAX_JSON_BYTES or first.compress_type != zipfile.ZIP_STORED:
        raise ValueError("its JSON is compressed, or over the limit of 64 MiB")
    document = json.loads(archive.read(first))
    if (version := document["format_version"]) > newest:
        raise ModelFileError(
            f"{path} has format version {version}, from a newer fastqnn; this one reads up to "
            f"{newest}. Upgrade fastqnn."
        )
    declared = sum(max(entry.file_size, entry.compress_size) for entry in entries)
    if declared > size or any(entry.compress_type != zipfile.ZIP_STORED for entry in entries):
        raise ValueError(f"its entries are compressed, or declare {declared:,} bytes of {size:,}")
    arrays = {e.filename: _read_array(archive.read(e)) for e in entries if e is not first}
    return document, arrays
