"""Kinds of trait that the widgets share."""

import operator
from typing import Any

import numpy as np
import traitlets

from dx12lab.model.validation import require


class Ids(traitlets.List):
    """A list of ids, from any iterable of integers."""

    def __init__(self) -> None:
        super().__init__(traitlets.Int())

    def validate(self, obj: Any, value: Any) -> Any:
        try:
            listed = np.asarray(value).tolist() if hasattr(value, "shape") else value
            return [operator.index(each) for each in listed]
        except TypeError:
            return self.error(obj, value)


class Data(traitlets.Any):
    """A Dataset of one kind. It has changed if it is another object."""

    def __init__(self, kind: str) -> None:
        super().__init__()
        self._kind = kind

    def set(self, obj: Any, value: Any) -> None:
        # The default compares old and new with ==, which would align and compare every value.
        old = obj._trait_values.get(self.name)
        obj._trait_values[self.name] = require(value, self._kind)
        if value is not old:
            obj._notify_trait(self.name, old, value)
