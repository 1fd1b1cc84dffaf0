"""A text classifier for scikit-learn's pipelines, searches and cross-validation.

Fitting needs the [train] extra. A fitted one unpickles and predicts without it.
"""

import os
import re
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, Self

import numpy as np

import alberti
from alberti.checkpoint.output import output_folder
from alberti.data import Example
from alberti.engine import Predictor
from alberti.engine.pickling import ModelSource, model_files, write_files
from alberti.errors import DataError, UsageError

try:
    from sklearn.base import BaseEstimator, ClassifierMixin
    from sklearn.exceptions import NotFittedError
except ModuleNotFoundError:
    BaseEstimator, ClassifierMixin = type("BaseEstimator", (), {}), type("ClassifierMixin", (), {})
    NotFittedError = UsageError

__all__ = ["AlbertiClassifier"]

_PLAIN_NAME = re.compile(r"\w+([ -]\w+)*")


class InvalidData(DataError, ValueError):
    """scikit-learn and its users expect a ValueError for bad data."""


@contextmanager
def _raising_value_errors() -> Iterator[None]:
    try:
        yield
    except DataError as error:
        raise InvalidData(*error.args).with_traceback(error.__traceback__) from None


@dataclass(eq=False, repr=False)
class AlbertiClassifier(ClassifierMixin, BaseEstimator):
    """Fine-tunes an encoder. `X` is a column of texts, or two columns for pairs.

    The parameters are the settings of `alberti.fit`, and None leaves one at its default. `options`
    takes any of the others, as in `{"schedule": "cosine"}`. With `int8`, the model is quantized.
    With `build`, it is the model of `alberti.build`, whose settings `options` may then hold.

    After `fit`, `classes_` has the labels, `model_files_` the files that a pickle holds, and
    `validation_scores_` the scores on the rows that `fit` held out. If `X` had named columns,
    `feature_names_in_` has them, and a later frame must have the same ones in the same order.
    """

    base: str | os.PathLike[str] | None = None
    time_budget: str | float | None = None
    epochs: int | None = None
    max_steps: int | None = None
    batch_size: int | None = None
    lr: float | None = None
    weight_decay: float | None = None
    dropout: float | None = None
    freeze_layers: int | None = None
    max_length: int | None = None
    class_weights: bool | None = None
    metric: str | None = None
    seed: int | None = None
    threads: int | None = None
    device: str | None = None
    precision: str | None = None
    int8: bool = False
    progress: bool = False
    options: dict[str, Any] | None = None
    build: bool = False

    @_raising_value_errors()
    def fit(self, X: Any, y: Any) -> Self:
        inputs, given = _inputs(X), np.asarray(y)
        given = given[:, 0] if given.shape[1:] == (1,) else given
        if given.shape != (len(inputs),):
            raise DataError(
                f"y has the shape {given.shape}. Give one label for each of the {len(inputs):,} "
                "texts."
            )
        if missing := [row for row, label in enumerate(given.tolist(), 1) if _is_missing(label)]:
            raise DataError(f"Row {missing[0]} has no label. Fill it in, or leave the row out.")
        if fractions := [v for v in given.tolist() if isinstance(v, float) and not v.is_integer()]:
            raise DataError(
                f"y is continuous: it holds {fractions[0]}. Give classes, as strings or whole "
                'numbers. To learn a number, call alberti.fit with task="regress".'
            )
        classes, numbers = np.unique(given, return_inverse=True)
        names = _label_names(classes)
        examples = [
            Example(parts[0], parts[1] if len(parts) == 2 else None, names[number])
            for parts, number in zip(inputs, numbers, strict=True)
        ]
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch, "model")
            make = alberti.build if self.build else alberti.fit
            result = make(examples, folder, **self._settings())
            if self.int8 and not self.build:
                folder = Path(scratch, "int8")
                alberti.quantize(result.output, examples, folder, threads=self.threads)
            files = model_files(folder)
        self.classes_, self.model_files_, self.validation_scores_ = classes, files, result.scores
        self.__dict__.pop("feature_names_in_", None)
        if columns := _column_names(X):
            self.feature_names_in_ = np.array(columns, dtype=object)
        self._predictor = self._load()
        return self

    @_raising_value_errors()
    def predict_proba(self, X: Any) -> np.ndarray:
        """Calibrated probabilities `[texts, classes]`, in the order of `classes_`."""
        self._check_fitted()
        columns, fitted = _column_names(X), list(getattr(self, "feature_names_in_", ()))
        if columns and fitted and columns != fitted:
            raise DataError(f"X has the columns {columns}, but in fit it had {fitted}. Give those.")
        names, found = _label_names(self.classes_), self._predictor.predict_proba(_inputs(X))
        probabilities = np.zeros((len(found), len(names)))
        # A class whose texts were all blank was not learned, and keeps its zeros.
        probabilities[:, [names.index(label) for label in self._predictor.labels]] = found
        return probabilities

    def predict(self, X: Any) -> np.ndarray:
        best = self.predict_proba(X).argmax(1)
        return self.classes_[best]

    def save(self, output: str | os.PathLike[str], *, overwrite: bool = False) -> Path:
        """Write a model folder, for `alberti.load` and every command."""
        self._check_fitted()
        folder = Path(output).expanduser()
        with output_folder(folder, overwrite=overwrite) as partial:
            write_files(self.model_files_, partial)
        return folder

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_predictor"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)
        if "model_files_" in state:
            self._predictor = self._load()

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.string = tags.input_tags.one_d_array = True
        return tags

    def _settings(self) -> dict[str, Any]:
        own = {field.name: getattr(self, field.name) for field in fields(AlbertiClassifier)}
        del own["int8"], own["options"], own["build"]
        given = {name: value for name, value in own.items() if value is not None}
        return (self.options or {}) | given | {"task": "classify", "exact_labels": True}

    def _load(self) -> Predictor:
        return Predictor(ModelSource(type(self).__name__, self.model_files_), threads=self.threads)

    def _check_fitted(self) -> None:
        if not hasattr(self, "model_files_"):
            raise NotFittedError("This AlbertiClassifier is not fitted yet. Call fit first.")


def _inputs(X: Iterable[Any]) -> list[tuple[str, ...]]:
    """A text or a pair for each row."""
    table = np.asarray(X, dtype=object)
    table = table[:, None] if table.ndim == 1 else table
    if table.ndim != 2 or table.shape[1] not in (1, 2):
        raise DataError(
            f"X has the shape {table.shape}. Give a column of texts, or two columns for pairs."
        )
    rows = [tuple(row) for row in table.tolist()]
    for number, row in enumerate(rows, 1):
        if not all(isinstance(part, str) for part in row):
            raise DataError(f"Row {number} of X is not text but {row!r:.60}. Give strings.")
    return rows


def _column_names(X: Any) -> list[str]:
    """The names in a frame of pandas, polars or Arrow. As in scikit-learn, numbers do not count."""
    names = list(getattr(X, "column_names", getattr(X, "columns", ())))
    return names if all(isinstance(name, str) for name in names) else []


def _is_missing(label: Any) -> bool:
    """None, NaN or pandas' NA, which is neither equal to itself nor unequal."""
    return label is None or (label == label) is not True


def _label_names(classes: np.ndarray) -> list[str]:
    """The classes as text, or their numbers if a reader of labels might alter that text."""
    names = [str(label) for label in classes.tolist()]
    is_plain = all(map(_PLAIN_NAME.fullmatch, names))
    return names if is_plain else [str(number) for number in range(len(names))]
