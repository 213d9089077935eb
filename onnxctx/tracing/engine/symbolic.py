"""What every stand-in for the user's data has in common."""

from __future__ import annotations

import pkgutil
import sys
from collections.abc import Callable, Iterator
from functools import cache
from typing import Any, ClassVar, NoReturn

import numpy as np

from onnxctx.array import Value
from onnxctx.array.value import F
from onnxctx.errors import UnsupportedError, require
from onnxctx.export.frame import Frame
from onnxctx.export.inputs import BATCH
from onnxctx.export.state import Export
from onnxctx.tracing.engine import paths
from onnxctx.tracing.engine.exceptions import STAND_IN_NAMES, genuine

_OPERATORS: dict[str, np.ufunc] = {"add": np.add, "sub": np.subtract, "mul": np.multiply, "truediv": np.divide}
_OPERATORS |= {"floordiv": np.floor_divide, "mod": np.remainder, "pow": np.power}
_OPERATORS |= {"and": np.bitwise_and, "or": np.bitwise_or, "xor": np.bitwise_xor}
_OPERATORS |= {"lshift": np.left_shift, "rshift": np.right_shift}
COMPARISONS = {"lt": np.less, "le": np.less_equal, "gt": np.greater, "ge": np.greater_equal}
COMPARISONS |= {"eq": np.equal, "ne": np.not_equal}
BINARY: dict[str, Any] = {**_OPERATORS, **COMPARISONS}

# For the methods that no rewriting makes traceable, since they choose among the rows or relate them to each other.
_ADVICE = dict.fromkeys(
    ("dropna", "drop_duplicates", "query", "sort_values", "sample", "head", "tail", "explode", "filter", "drop_nulls"),
    "A model answers for every row in its place. Choose and order the rows before the pipeline.",
) | dict.fromkeys(
    ("groupby", "group_by", "rank", "shift", "rolling", "value_counts", "unique", "mode", "interpolate", "pct_change"),
    "It depends on the batch's other rows. Learn a table in fit and look it up, or add the column beforehand.",
)


_resolved = cache(pkgutil.resolve_name)


class Traced:
    """Stands where the user's code expects rows. Whatever it cannot record, it refuses."""

    __array_priority__ = 2000
    __pandas_priority__ = 6000
    noun: ClassVar[str]  # what messages call it
    real_class: ClassVar[str]  # as "module:name", unless it varies and `imitates` is overridden
    mutable = False  # whether `+=` changes it
    is_scalar = False  # whether it is one row's value, which can be formatted as text

    def __init_subclass__(cls) -> None:
        STAND_IN_NAMES.add(cls.__name__)
        if "__hash__" not in vars(cls) or vars(cls)["__hash__"] is None:
            cls.__hash__ = Traced.__hash__  # type: ignore[method-assign]

    def frame(self) -> Frame:
        """The contents, for the next step."""
        refuse(f"this use of a {self.noun}")

    def imitates(self) -> type:
        """The class that the user's code would have met."""
        cls: type = _resolved(self.real_class)
        return cls

    @property
    def value(self) -> Value:
        return self.frame().value()

    # How the hooks ask about it

    def _attribute(self, name: str) -> Any:
        """What the user's code gets for an attribute. It never sees those that the real class lacks."""
        if name == "__class__":
            return self.imitates()
        return getattr(self, name) if self._has(name) else self._absent(name)

    def _has(self, name: str) -> bool:
        return any(name in vars(base) for base in self.imitates().__mro__)

    def _absent(self, name: str) -> Any:
        raise genuine(AttributeError(f"{self.imitates().__name__!r} object has no attribute {name!r}"))

    def _is_instance(self, classes: Any) -> bool:
        return issubclass(self.imitates(), classes)

    def _length(self) -> Any:
        return self.shape[0] if self._has("shape") else refuse(f"len() of a {self.noun}")

    def _contains(self, item: Any) -> Any:
        refuse(f"`in` on a {self.noun}")

    def _store(self, name: str, value: Any) -> None:
        """What the user's code does by assigning to an attribute."""
        found = getattr(type(self), name, None)
        if not isinstance(found, property) or found.fset is None:
            refuse(f"setting `.{name}` of a {self.noun}")
        setattr(self, name, value)

    def _loop(self) -> Any:
        """If it has an item for each row: anything with that many rows, and a function that gives the current item."""
        return None

    def _identity(self) -> Any:
        """What ``is`` compares."""
        return self

    # Python's and numpy's protocols

    def _operate(self, name: str, other: Any, reflected: bool) -> Any:
        """A binary operator, by its name in the ``operator`` module."""
        ufunc = np.matmul if name == "matmul" else BINARY[name]
        return ufunc(other, self) if reflected else ufunc(self, other)

    def _in_place(self, name: str, other: Any) -> Any:
        return self._operate(name, other, False)

    def _unary(self, ufunc: np.ufunc) -> Any:
        return ufunc(self)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        refuse(f"{ufunc.__name__} on a {self.noun}")

    def __array_function__(self, function: Any, types: Any, args: Any, options: Any) -> Any:
        refuse(f"numpy's {function.__name__} on a {self.noun}")

    def __getattr__(self, name: str) -> Any:
        # Only what the real class lacks may look absent, or hasattr would send the code down another branch.
        if name.startswith("_") or not self._has(name):
            raise AttributeError(f"a {self.noun} has no attribute {name!r}")
        refuse(f"`.{name}` of a {self.noun}", _ADVICE.get(name, ""))

    def __bool__(self) -> bool:
        refuse(f"the truth of a {self.noun}")

    def __hash__(self) -> int:
        refuse(f"a {self.noun} as the key of a dict or a member of a set")

    def __array__(self, dtype: Any = None, copy: Any = None) -> NoReturn:
        raise UnsupportedError("the code hands the rows to something that needs real data.")

    def __index__(self) -> int:
        raise UnsupportedError(
            "the code needs a Python number that depends on the rows or on their count. In place of "
            "range(len(X)), loop over the rows themselves, or use apply."
        )

    __float__ = __int__ = __len__ = __index__

    def __round__(self, ndigits: Any = None) -> Any:
        refuse(f"round() of a {self.noun}")

    def __divmod__(self, other: Any) -> Any:
        return self._operate("floordiv", other, False), self._operate("mod", other, False)

    def __rdivmod__(self, other: Any) -> Any:
        return self._operate("floordiv", other, True), self._operate("mod", other, True)

    def __delitem__(self, key: Any) -> None:
        refuse(f"deleting from a {self.noun}")

    def __iter__(self) -> Iterator[Any]:
        refuse(f"a loop over a {self.noun}")

    def __getitem__(self, key: Any) -> Any:
        refuse(f"indexing a {self.noun}")

    def __setitem__(self, key: Any, value: Any) -> None:
        refuse(f"assigning into a {self.noun}")

    def __repr__(self) -> str:
        return f"<traced {self.noun}>"

    def __str__(self) -> str:
        refuse("turning the data into Python text")

    def __format__(self, spec: str) -> str:
        return str(self)

    def __reduce_ex__(self, protocol: Any) -> NoReturn:
        refuse(f"pickling a {self.noun}")

    def __copy__(self) -> Any:
        return self.copy()

    def __deepcopy__(self, memo: Any) -> Any:
        return self.copy()


class Opaque(Traced):
    """Something that the code may hold and hand on, but not look at. ``noun`` says what it is."""

    def __init__(self, noun: str, advice: str = "", cls: type | None = None) -> None:
        vars(self).update(noun=noun, _cls=cls, _problem=f"using {noun} is outside the traced subset. {advice}".rstrip())

    def _refuse(self, *args: Any, **options: Any) -> NoReturn:
        raise UnsupportedError(self._problem)

    def imitates(self) -> type:
        cls: type = self._cls or self._refuse()
        return cls

    frame = _operate = _unary = _length = _contains = _attribute = _refuse
    __bool__ = __iter__ = __getitem__ = __index__ = __array_ufunc__ = __array_function__ = _refuse


class Message(Opaque):
    """Text that is made from many rows, or from their count. It may be printed, logged or put in an exception."""

    def __init__(self) -> None:
        super().__init__("text that is made from the whole batch", cls=str)

    def _operate(self, name: str, other: Any, reflected: bool) -> Any:
        return self if name in ("add", "mod") else self._refuse()


def provides(cls: type, *names: str, attribute: bool = False) -> Callable[[F], F]:
    """Make a function a method of a stand-in's class, or a property if it is an ``attribute``."""

    def attach(function: F) -> F:
        for name in names:
            setattr(cls, name, property(function) if attribute else function)
        return function

    return attach


def refuse(what: str, advice: str = "") -> NoReturn:
    raise UnsupportedError(f"{what} is outside the traced subset. {advice}".rstrip())


def _add_operators() -> None:
    def define(name: str, method: Callable[..., Any]) -> None:
        setattr(Traced, f"__{name}__", method)

    for name in (*BINARY, "matmul"):
        define(name, lambda self, other, name=name: self._operate(name, other, False))
        if name not in COMPARISONS:
            define(f"r{name}", lambda self, other, name=name: self._operate(name, other, True))
            define(f"i{name}", lambda self, other, name=name: self._in_place(name, other))
    for name, ufunc in {"neg": np.negative, "pos": np.positive, "abs": np.absolute, "invert": np.invert}.items():
        define(name, lambda self, ufunc=ufunc: self._unary(ufunc))


_add_operators()


def pandas() -> Any:
    """The pandas module. Code that needs it has already imported it, unless its rows are arrays or lists."""
    return sys.modules.get("pandas") or require("pandas", "cli")


def is_pandas_3() -> bool:
    """Whether pandas is of version 3 or later."""
    return int(pandas().__version__.partition(".")[0]) >= 3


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


def with_batch(value: Value) -> Value:
    """The Value, with its first axis known to be the rows; or the items, inside a loop over the rows' lists."""
    items = next((tree.like.shape[0] for tree in paths.outwards() if tree.by_row), None)
    if value.shape[0] in (BATCH, items or BATCH) or Export.of(value.ctx).whole_batch:
        return value
    return value.declared([items if isinstance(items, str) else BATCH, *value.shape[1:]])


def varies(value: Value) -> bool:
    return not all(isinstance(size, int) for size in value.shape)
