"""Rows on a cluster: paths that every worker can read, or partitions that stay where they are."""

from __future__ import annotations

import os
import time
from collections import Counter
from typing import Any

import dask.dataframe as dd
from distributed import Client, futures_of, wait

from .. import _tables
from .._errors import DataError

# Up to these sizes, one worker ends sooner than several could exchange their sums.
SMALL_ROWS = 20_000
SMALL_BYTES = 1 << 20


def paths_of(data: object) -> list[str] | None:
    """They are made absolute, since a worker's folder is not the client's."""
    paths = _tables.paths_of(data)
    return paths and [path if "://" in path else os.path.abspath(path) for path in paths]


def frame_of(data: Any) -> Any:
    if _tables.is_pandas(data):
        return dd.from_pandas(data, npartitions=1, sort=False)
    if not isinstance(data, dd.DataFrame):
        raise TypeError(f"give a Dask data frame or paths, not a {type(data).__name__}")
    return data


class Rows:
    def __init__(self, client: Client, data: object) -> None:
        self._client, self.paths = client, paths_of(data)
        self._types: Any = None
        self._partitions: list[Any] = []
        if self.paths is None:
            frame = client.persist(frame_of(data))
            # A key ends in its partition's position. `futures_of` does not promise their order.
            self._partitions, self._types = sorted(futures_of(frame), key=lambda future: future.key[-1]), frame._meta

    def coded_columns(self) -> list[str]:
        """The unordered categories of numbers. Where Dask does not know a column's categories, its partitions do."""
        if self._types is None or not any(dtype.name == "category" for dtype in self._types.dtypes):
            return []
        found = self._client.gather(self._client.map(_tables.coded_columns, self._partitions))
        return list(dict.fromkeys(name for names in found for name in names))

    def is_small(self) -> bool:
        """Paths count only if they are files that the client sees too."""
        if self.paths is not None:
            return all(map(os.path.isfile, self.paths)) and sum(map(os.path.getsize, self.paths)) <= SMALL_BYTES
        return bool(sum(self._client.gather(self._client.map(len, self._partitions))) <= SMALL_ROWS)

    def locate(self, gone: set[str]) -> dict[str, dict[int, Any]]:
        """Each worker's partitions by position, once those that were lost have been computed again."""
        while self._partitions:
            if any(future.cancelled() for future in self._partitions):
                raise DataError("a partition of the data frame is lost, and Dask cannot compute it again")
            try:
                wait(self._partitions, timeout=1)
            except TimeoutError:
                continue
            for future in self._partitions:
                if future.status == "error":
                    future.result()
            found = self._client.who_has(self._partitions)
            holders = [sorted(set(found.get(future.key, ())) - gone) for future in self._partitions]
            if all(holders):
                load: Counter[str] = Counter()
                placed: dict[str, dict[int, Any]] = {}
                for position, (future, own) in enumerate(zip(self._partitions, holders, strict=True)):
                    worker = min(own, key=load.__getitem__)
                    load[worker] += 1
                    placed.setdefault(worker, {})[position] = future
                return placed
            time.sleep(0.1)
        return {}
