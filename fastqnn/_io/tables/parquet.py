"""A Parquet file, or a folder of them, a row group at a time."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from .table import Table, arrow

#: More rows than this are not read at once.
MOST_ROWS = 500_000
_MOST_CELLS = 500_000_000


def is_parquet(path: str | os.PathLike) -> bool:
    if os.path.isdir(path):
        return any(Path(path).rglob("*.parquet"))
    with open(path, "rb") as file:
        return file.read(4) == b"PAR1"


@contextmanager
def _blaming(path: object) -> Iterator[None]:
    try:
        yield
    except (arrow().ArrowException, OSError) as error:
        raise ValueError(f"{path} cannot be read as Parquet: {error}") from None


class Parquet:
    def __init__(self, path: str | os.PathLike) -> None:
        self.path = str(path)
        with _blaming(path):
            if os.path.isdir(path):
                files = sorted(map(str, Path(path).rglob("*.parquet")))
                source = arrow(".dataset").dataset(
                    files, partitioning="hive", partition_base_dir=self.path
                )
                schemas = [
                    source.schema,
                    *(part.physical_schema for part in source.get_fragments()),
                ]
                schema = arrow().unify_schemas(schemas, promote_options="permissive")
                self.groups = [
                    (
                        partial(group.to_table, schema=schema, use_threads=False),
                        group.row_groups[0].num_rows,
                    )
                    for part in source.get_fragments()
                    for group in part.split_by_row_group()
                ]
            else:
                facts = arrow(".parquet").read_metadata(path)
                schema, numbers = facts.schema, range(facts.num_row_groups)
                self.groups = [
                    (partial(self._read_group, n), facts.row_group(n).num_rows) for n in numbers
                ]
        self.groups = [group for group in self.groups if group[1]]
        self.n_rows = sum(count for _, count in self.groups)
        if not self.n_rows:
            raise ValueError(f"{path} has no rows.")
        self.is_large = self.n_rows > MOST_ROWS or self.n_rows * len(schema) > _MOST_CELLS // 10
        if max(count for _, count in self.groups) * len(schema) > _MOST_CELLS:
            raise ValueError(
                f"A row group of {path} has more than the limit of {_MOST_CELLS:,} cells."
            )

    def _read_group(self, number: int) -> Any:
        return arrow(".parquet").ParquetFile(self.path).read_row_group(number)

    def _table(self, read: Callable, first_row: int) -> Table:
        with _blaming(self.path):
            table = Table.from_arrow(read(), self.path)
        table.place_of = lambda row: f"row {first_row + row + 1}"
        return table

    def parts(self) -> list[Callable[[], Table]]:
        if not self.is_large:
            return [self.sample]
        starts = np.cumsum([0, *(count for _, count in self.groups)]).tolist()
        return [
            partial(self._table, read, first)
            for (read, _), first in zip(self.groups, starts, strict=False)
        ]

    def sample(self) -> Table:
        """All the rows or, if they are many, runs of them from all along."""
        step = 1 + self.n_rows // (MOST_ROWS // 5)

        def some(read: Callable, count: int) -> Any:
            return read().filter(np.arange(count) // 16 % step == 0) if self.is_large else read()

        table = self._table(
            lambda: arrow().concat_tables([some(*group) for group in self.groups]), 0
        )
        if self.is_large:
            table.place_of = lambda _: "a sampled row"
        return table
