"""A trained model."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Any, Literal

from . import _native, _tables
from ._errors import UsageError
from ._explanation import to_explanation
from ._options import Missing
from ._progress import Watch
from ._summary import Summary

if TYPE_CHECKING:
    from pathlib import Path

    import numpy as np
    from numpy.typing import NDArray

    Doubles = NDArray[np.float64]

_FEW_ROWS = _native.Model.FEW_ROWS


class Model:
    """A model from `train`, `load` or `import_model`, with the recipe that makes its features from raw columns.

    Columns are matched by name. An array must have one for each of `features`, in that order. For text files,
    `encoding` and `missing` are as in training; by default, the words for a missing value are the model's.
    """

    summary: Summary | None
    """How training went; None for a model that was loaded."""

    _inner: _native.Model
    _features: list[str]
    _classes: list[Any] | None
    _takes_numbers: bool
    _columns: list[str]

    def __init__(self) -> None:
        raise TypeError("a Model comes from paceline.train or paceline.load")

    @classmethod
    def _of(cls, native: _native.Model, summary: Summary | None = None) -> Model:
        model = cls.__new__(cls)
        model._adopt(native, summary)
        return model

    def _adopt(self, native: _native.Model, summary: Summary | None) -> None:
        self._inner, self.summary = native, summary
        self._features, self._takes_numbers = native.features(), native.takes_numbers()
        self._columns = native.prediction_columns()
        self._classes = classes = native.classes()
        if classes and all(isinstance(label, float) and label.is_integer() and abs(label) < 2**63 for label in classes):
            self._classes = [int(label) for label in classes]
        elif classes == ["false", "true"]:
            self._classes = [False, True]

    def __getstate__(self) -> dict[str, Any]:
        return {"model": self.to_bytes(), "summary": self.summary}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self._adopt(_native.Model.from_bytes(state["model"]), state["summary"])

    def __repr__(self) -> str:
        return f"<paceline.Model: {self.learner}, {self.loss} loss, {len(self._features)} features>"

    @property
    def learner(self) -> str:
        """What kind it is."""
        return self._inner.learner()

    @property
    def loss(self) -> str:
        """What it was trained to minimise."""
        return self._inner.loss()

    @property
    def features(self) -> list[str]:
        """The features' names, generated and derived ones among them."""
        return list(self._features)

    @property
    def matrix_columns(self) -> list[str]:
        """The columns of `transform`: the features, and then any that training constructed."""
        return self._inner.matrix_columns()

    @property
    def classes(self) -> list[Any] | None:
        """A classifier's labels, in the order of its probabilities."""
        return None if self._classes is None else list(self._classes)

    @property
    def prediction_columns(self) -> list[str]:
        """The names of the numbers that it predicts for a row, as the command writes them."""
        return list(self._columns)

    @property
    def interval(self) -> float | None:
        """The share of new rows that `predict_interval` should cover, if it was trained with one."""
        return self._inner.interval()

    @property
    def importance(self) -> dict[str, float] | None:
        """For trees, each feature's share of the total gain."""
        shares = self._inner.importance()
        return None if shares is None else dict(shares)

    @property
    def intercept(self) -> float | None:
        """For a linear model, the score before any term."""
        found = self._inner.coefficients()
        return None if found is None else found[0]

    @property
    def coefficients(self) -> dict[str, float] | None:
        """For a linear model, each slope by name, and each level as `name=level`, in the data's own units."""
        found = self._inner.coefficients()
        return None if found is None else dict(found[1])

    def predict(
        self,
        data: object,
        *,
        encoding: str | None = None,
        missing: Missing | None = None,
        threads: int | None = None,
        device: str = "auto",
    ) -> NDArray[Any]:
        """Each row's value, or its likeliest class. Several quantiles or targets have a column each."""
        return self._labelled(self._predictions(data, threads, device, encoding, missing))

    def _labelled(self, predictions: bytearray) -> NDArray[Any]:
        import numpy as np

        values = np.frombuffer(predictions)
        if len(self._columns) == 1:
            return values
        if self._classes is None:
            rows = values.reshape(-1, len(self._columns))
            return rows if self.interval is None else rows[:, 0].copy()
        labels: NDArray[Any] = np.array(self._classes)[values.reshape(-1, len(self._classes)).argmax(axis=1)]
        return labels

    def predict_proba(
        self,
        data: object,
        *,
        encoding: str | None = None,
        missing: Missing | None = None,
        threads: int | None = None,
        device: str = "auto",
    ) -> Doubles:
        """A row for each row, with a probability for each of `classes`."""
        import numpy as np

        if self._classes is None:
            raise UsageError(f"a model with the {self.loss} loss has no classes, and so no probabilities; use predict")
        return np.frombuffer(self._predictions(data, threads, device, encoding, missing)).reshape(
            -1, len(self._classes)
        )

    def predict_interval(
        self,
        data: object,
        *,
        encoding: str | None = None,
        missing: Missing | None = None,
        threads: int | None = None,
        device: str = "auto",
    ) -> Doubles:
        """A row for each row, with the low and the high end of its interval."""
        import numpy as np

        if self.interval is None:
            raise UsageError("this model has no interval; train it with one, such as interval=0.9")
        return np.frombuffer(self._predictions(data, threads, device, encoding, missing)).reshape(-1, 3)[:, 1:].copy()

    def explanation(
        self, data: object, *, encoding: str | None = None, missing: Missing | None = None, threads: int | None = None
    ) -> Any:
        """The SHAP values with the features' own, as a `shap.Explanation` for the plots of the package shap.

        Where there are several scores, its shape is (rows, features, scores).
        """
        # A stream can be read only once.
        return to_explanation(self._inner, self._rows(data, encoding, missing), threads)

    def shap_values(
        self, data: object, *, encoding: str | None = None, missing: Missing | None = None, threads: int | None = None
    ) -> Doubles:
        """Exact SHAP values: a column for each feature and a last for the base, which add up to the row's score.

        Where each class, quantile or target has a score, the shape is (rows, scores, features + 1).
        """
        import numpy as np

        with Watch(threads, "cpu", None) as resources:
            raw, outputs = self._inner.explain(self._rows(data, encoding, missing), resources)
        values = np.frombuffer(raw).reshape(-1, outputs, len(self._features) + 1)
        return values if outputs > 1 else values[:, 0]

    def eval(
        self,
        data: object,
        *,
        where: str | None = None,
        encoding: str | None = None,
        missing: Missing | None = None,
        threads: int | None = None,
        device: str = "auto",
    ) -> dict[str, float]:
        """Metrics on the rows that have a target and pass the SQL predicate."""
        with Watch(threads, device, None) as resources:
            return self._inner.evaluate(self._rows(data, encoding, missing), where, resources)

    def transform(
        self, data: object, *, encoding: str | None = None, missing: Missing | None = None, threads: int | None = None
    ) -> Doubles:
        """The matrix that an export takes, unless it takes raw columns. A category is its code, and NaN is missing."""
        import numpy as np

        with Watch(threads, "cpu", None) as resources:
            values = self._inner.transform(self._rows(data, encoding, missing), resources)
        return np.frombuffer(values).reshape(-1, len(self.matrix_columns))

    def offsets(
        self, data: object, *, encoding: str | None = None, missing: Missing | None = None, threads: int | None = None
    ) -> Doubles:
        """Each row's offset, which an export takes beside the matrix of `transform`."""
        import numpy as np

        with Watch(threads, "cpu", None) as resources:
            return np.frombuffer(self._inner.offsets(self._rows(data, encoding, missing), resources))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the model file. If that fails, an existing one stays as it was."""
        self._inner.save(path)

    def to_bytes(self) -> bytes:
        """The model file's bytes, which `load` takes. Equal models have equal bytes."""
        return self._inner.to_bytes()

    def export(
        self, path: str | os.PathLike[str], format: Literal["onnx-columns", "onnx", "xgboost", "treelite"]
    ) -> Path:
        """Writes the model in another format, and returns the file beside it that says how to prepare its input."""
        return self._inner.export(path, format)

    def _rows(self, data: object, encoding: str | None, missing: Missing | None) -> _native._Data:
        return _tables.stated(_tables.source(data, self._features), encoding, missing)

    def _predictions(
        self, data: Any, threads: int | None, device: str, encoding: str | None = None, missing: Missing | None = None
    ) -> bytearray:
        import numpy as np

        if self._takes_numbers and device in ("auto", "cpu") and (threads is None or threads > 0):
            rows = data
            if type(data) is not np.ndarray and _tables.is_pandas(data) and len(data) <= _FEW_ROWS:
                rows = data.to_numpy() if data.columns.tolist() == self._features else None
            is_matrix = type(rows) is np.ndarray and rows.ndim == 2 and rows.dtype.kind in "fiu"
            if is_matrix and 0 < len(rows) <= _FEW_ROWS and rows.shape[1] == len(self._features):
                # A copy is sure to be aligned and in this processor's byte order.
                doubles = rows.astype(np.float64)
                # The long way warns of a feature that has no values.
                if len(rows) == 1 or not np.isnan(doubles).all(axis=0).any():
                    return self._inner.predict_numbers(doubles)
        if _tables.is_pandas(data):
            data = _tables.from_short_frame(data) or data
        with Watch(threads, device, None) as resources:
            return self._inner.predict(self._rows(data, encoding, missing), resources)


def load(path: str | os.PathLike[str] | bytes) -> Model:
    """Reads a model file, or the bytes that `Model.to_bytes` gave."""
    return Model._of(_native.Model.from_bytes(path) if isinstance(path, bytes) else _native.Model.load(path))
