"""Estimators that also take XGBoost's and LightGBM's parameter names.

Such a parameter is stored as it was given, as scikit-learn requires. A fit then works on a copy of the estimator in
which each has become the estimator's own.
"""

from __future__ import annotations

import copy
import dataclasses
import difflib
import functools
from collections.abc import Mapping
from typing import Any, ClassVar, Self, TypeVar

import numpy as np

from . import _translation
from ._errors import UsageError
from ._fitting import Estimator

_Kind = TypeVar("_Kind", bound="type[TakesPeersNames]")


def with_peers_names(kind: _Kind) -> _Kind:
    """Lets a dataclass's `__init__` take the names too. Its signature still lists only its own."""
    own_init = kind.__init__

    @functools.wraps(own_init)
    def __init__(self: TakesPeersNames, **parameters: Any) -> None:
        own = {name: parameters.pop(name) for name in self._own_defaults() if name in parameters}
        # LightGBM's regressor has this parameter too.
        parameters = {name: value for name, value in parameters.items() if name != "class_weight" or value is not None}
        for name in parameters.keys() - _translation.NAMES:
            known = difflib.get_close_matches(name, [*self._own_defaults(), *_translation.NAMES], 1)
            advice = "".join(f"; did you mean {near!r}?" for near in known)
            raise TypeError(f"{type(self).__name__}() got an unexpected keyword argument {name!r}{advice}")
        own_init(self, **own)
        self.__dict__.update(parameters)

    kind.__init__ = __init__  # type: ignore[assignment, method-assign]
    return kind


class TakesPeersNames(Estimator):
    # The parameters' values where neither their own names nor the peers' give any.
    _library_defaults: ClassVar[Mapping[str, Any]] = {}

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return {**super().get_params(deep), **self._peers_parameters()}

    def set_params(self, **parameters: Any) -> Self:
        self.__dict__.update({name: value for name, value in parameters.items() if name in _translation.NAMES})
        super().set_params(**parameters)
        return self

    def _own_defaults(self) -> dict[str, Any]:
        kind: Any = type(self)
        return {field.name: field.default for field in dataclasses.fields(kind)}

    def _peers_parameters(self) -> dict[str, Any]:
        own = self._own_defaults()
        return {name: value for name, value in vars(self).items() if name in _translation.NAMES and name not in own}

    def _translated(self, of_call: Mapping[str, Any]) -> Self:
        """A copy whose own parameters say everything. Those that `fit` was given take the place of any others."""
        translated, defaults = copy.copy(self), self._own_defaults()
        # The name under which each parameter has been set.
        names = {name: name for name, default in defaults.items() if not _same(getattr(self, name), default)}
        for given, may_replace in ((self._peers_parameters(), False), (of_call, True)):
            for name, parameter, value in _translation.translate(given):
                if parameter not in defaults:
                    if value is None:
                        continue
                    raise UsageError(f"`{name}` does not apply to {type(self).__name__}")
                if parameter in names and not may_replace and not _same(getattr(translated, parameter), value):
                    raise UsageError(f"`{name}` and `{names[parameter]}` are one setting, and disagree; give only one")
                setattr(translated, parameter, value)
                names[parameter] = name
        translated.__dict__.update({name: value for name, value in self._library_defaults.items() if name not in names})
        translated._spellings = names
        return translated


def _same(one: Any, other: Any) -> bool:
    return one is other or bool(np.array_equal(np.asarray(one, dtype=object), np.asarray(other, dtype=object)))
