"""What every stand-in for the user's data has in common."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any, ClassVar, NoReturn

import numpy as np

from onnxctx.array import Symbolic, Value
from onnxctx.errors import UnsupportedError
from onnxctx.export.frame import Frame

_OPERATORS: dict[str, np.ufunc] = {"add": np.add, "sub": np.subtract, "mul": np.multiply, "truediv": np.divide}
_OPERATORS |= {"floordiv": np.floor_divide, "mod": np.remainder, "pow": np.power}
_OPERATORS |= {"and": np.bitwise_and, "or": np.bitwise_or, "xor": np.bitwise_xor}
COMPARISONS = {"lt": np.less, "le": np.less_equal, "gt": np.greater, "ge": np.greater_equal}
COMPARISONS |= {"eq": np.equal, "ne": np.not_equal}
BINARY: dict[str, Any] = {**_OPERATORS, **COMPARISONS}


class Traced:
    """Stands where the user's code expects rows. Whatever it cannot record, it refuses."""

    __array_priority__ = 2000
    __pandas_priority__ = 6000
    __hash__ = None  # type: ignore[assignment]
    title: ClassVar[str]

    def frame(self) -> Frame:
        """The contents, for the next step."""
        raise NotImplementedError

    def imitates(self) -> type:
        """The class that the user's code would have met."""
        raise NotImplementedError

    @property
    def value(self) -> Symbolic:
        return self.frame().value()

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        refuse(f"{ufunc.__name__} on a {self.title}")

    def __array_function__(self, function: Any, types: Any, args: Any, options: Any) -> Any:
        refuse(f"numpy's {function.__name__} on a {self.title}")

    def _in_place(self, ufunc: np.ufunc, other: Any) -> Any:
        return ufunc(self, other)

    def __getattr__(self, name: str) -> Any:
        # Only what the real class lacks may look absent, or hasattr would send the code down another branch.
        if name.startswith("_") or not hasattr(self.imitates(), name):
            raise AttributeError(f"{self.title} has no attribute {name!r}")
        refuse(f"{self.title}.{name}")

    def __bool__(self) -> NoReturn:
        raise UnsupportedError("the code branches on the data, which exists only when the model runs. Use np.where.")

    def __array__(self, dtype: Any = None, copy: Any = None) -> NoReturn:
        raise UnsupportedError("the code hands the rows to something that needs real data.")

    def __index__(self) -> NoReturn:
        raise UnsupportedError("the code needs a Python number that depends on the rows or on their count.")

    __float__ = __int__ = __len__ = __index__

    def __iter__(self) -> Iterator[Any]:
        refuse("a loop over rows")

    def __getitem__(self, key: Any) -> Any:
        refuse(f"indexing a {self.title}")

    def __repr__(self) -> str:
        return f"<traced {self.title}>"

    def __str__(self) -> NoReturn:
        refuse("turning the data into Python text")

    def __copy__(self) -> Any:
        return self.copy()

    def __deepcopy__(self, memo: Any) -> Any:
        return self.copy()


def refuse(what: str) -> NoReturn:
    raise UnsupportedError(f"{what} is outside the traced subset.")


def _add_operators() -> None:
    def define(name: str, method: Callable[..., Any]) -> None:
        setattr(Traced, f"__{name}__", method)

    for name, ufunc in {**BINARY, "matmul": np.matmul}.items():
        define(name, lambda self, other, ufunc=ufunc: ufunc(self, other))
        if name not in COMPARISONS:
            define(f"r{name}", lambda self, other, ufunc=ufunc: ufunc(other, self))
            define(f"i{name}", lambda self, other, ufunc=ufunc: self._in_place(ufunc, other))
    for name, ufunc in {"neg": np.negative, "pos": np.positive, "abs": np.absolute, "invert": np.invert}.items():
        define(name, lambda self, ufunc=ufunc: ufunc(self))


_add_operators()


def traced_in(item: Any) -> Iterator[Traced]:
    """The stand-ins among arguments, however they are nested."""
    if isinstance(item, Traced):
        yield item
    elif isinstance(item, list | tuple | dict):
        for inner in item.values() if isinstance(item, dict) else item:
            yield from traced_in(inner)


def holds_traced(item: Any) -> bool:
    return next(traced_in(item), None) is not None


def unwrapped(item: Any) -> Any:
    """Arguments with a Value in place of each stand-in."""
    if isinstance(item, Traced):
        return item.value
    if type(item) in (list, tuple):
        return type(item)(map(unwrapped, item))
    if type(item) is dict:
        return {key: unwrapped(value) for key, value in item.items()}
    return np.asarray(item) if isinstance(item, np.ndarray) else item


def varies(value: Value) -> bool:
    return not all(isinstance(size, int) for size in value.shape)
