"""Work that several of an estimator's methods share."""

from collections.abc import Callable, Hashable
from typing import TypeVar

from onnxctx.export.frame import Frame

T = TypeVar("T")


def once(x: Frame, key: Hashable, make: Callable[[], T]) -> T:
    """Return ``make()``, which is called only the first time that this export uses this key.

    Put ``id(estimator)`` into the key, and ``x`` too if the result depends on the rows.
    """
    answers = x.export.history.results
    if (once, key) not in answers:
        answers[once, key] = make()
    result: T = answers[once, key]
    return result
