"""Puts an experiment's tables on standard output and, with its pictures, in a folder."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from .._io.atomic import replacing
from .._io.csv_output import write_csv
from .._support.extras import require


def _shown(value: object) -> str:
    if value is None:
        return "-"
    if isinstance(value, float):
        return f"{value:.0f}" if abs(value) >= 1000 else f"{value:.4g}"
    return str(value)


class Report:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        # Asked for now, so that a missing library does not show only after the work.
        self.new_figure = require("matplotlib.figure", "plot").Figure
        if folder.exists() and not folder.is_dir():
            raise FileExistsError(f"Cannot write to {folder}: it is not a folder.")

    def _path(self, name: str) -> Path:
        self.folder.mkdir(parents=True, exist_ok=True)
        return self.folder / name

    def table(self, name: str, rows: list[dict[str, Any]], title: str | None = None) -> None:
        """Written as CSV, and printed too if it has a title."""
        columns = {key: [row.get(key) for row in rows] for row in rows for key in row}
        write_csv(self._path(f"{name}.csv"), [columns])
        if title is None:
            return
        cells = [[key, *map(_shown, values)] for key, values in columns.items()]
        padded = [[cell.ljust(max(map(len, column))) for cell in column] for column in cells]
        print(
            f"\n{title}\n",
            *("  ".join(line).rstrip() for line in zip(*padded, strict=True)),
            sep="\n",
        )

    @contextmanager
    def picture(self, name: str, n_panels: int = 1, width: float = 6.0) -> Iterator[Any]:
        figure = self.new_figure(figsize=(width * n_panels, 4.2), layout="constrained")
        yield figure.subplots(1, n_panels)
        for panel in figure.axes:
            panel.grid(alpha=0.25)
        with replacing(self._path(f"{name}.png")) as file:
            figure.savefig(file, format="png", dpi=110)
