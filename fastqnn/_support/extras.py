"""Libraries that come with an extra."""

from importlib import import_module
from typing import Any


def require(module: str, extra: str) -> Any:
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        raise ImportError(
            f"This needs {error.name}. Install fastqnn with its '{extra}' extra: "
            f'pip install ".[{extra}]" in the checkout.'
        ) from error
