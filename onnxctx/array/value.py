"""``Value``, which stands for a variable in numpy code.

numpy hands each call on a Value to this class, which looks it up in ``UFUNCS`` or ``FUNCTIONS``.
Other modules fill those.
"""

# mypy: disable-error-code="override, assignment"
from __future__ import annotations

import inspect
import math
from collections.abc import Callable, Iterator
from functools import cache
from typing import TYPE_CHECKING, Any, ClassVar, NoReturn, TypeAlias, TypeVar

import numpy as np

from onnxctx.errors import GraphError, UnsupportedError
from onnxctx.graph.context import OnnxContext
from onnxctx.graph.node import OnnxNode
from onnxctx.graph.types import Dim, DType, Shape

# Type checkers take a Value for an array, so that it passes wherever numpy's stubs or users' annotations ask for one.
if TYPE_CHECKING:
    _ArrayBase = np.ndarray[Any, Any]
else:
    _ArrayBase = object

F = TypeVar("F", bound=Callable[..., Any])
_Method: TypeAlias = Callable[..., "Result"]
_Operator: TypeAlias = Callable[[Any, Any], "Result"]

# The keys are names, so that scipy's ufuncs can be listed without importing scipy.
UFUNCS: dict[str, Callable[..., Any]] = {}
FUNCTIONS: dict[str, Callable[..., Any]] = {}


def registers(table: dict[Any, Any], *keys: Any) -> Callable[[F], F]:
    """A decorator that files a function in the table, under each of these keys."""

    def register(function: F) -> F:
        table.update(dict.fromkeys(keys, function))
        return function

    return register


def implements(*names: str) -> Callable[[F], F]:
    """Register a function as the implementation of these numpy functions for Values."""
    return registers(FUNCTIONS, *names)


_signature = cache(inspect.signature)


def apply(name: str, *args: Any, **options: Any) -> Any:
    """Run the numpy function of that name on Values."""
    if name not in FUNCTIONS:
        raise UnsupportedError(f"numpy's {name} has no ONNX form here.")
    try:
        return FUNCTIONS[name](*args, **options)
    except TypeError:
        try:
            _signature(FUNCTIONS[name]).bind(*args, **options)
        except TypeError as error:
            raise UnsupportedError(f"numpy's {name} has no ONNX form with these arguments: {error}.") from None
        raise


def _method(name: str) -> _Method:
    def method(self: Value, /, *args: Any, **options: Any) -> Any:
        return apply(name, self, *args, **options)

    return method


def _operator(ufunc: Any, reflected: bool = False) -> _Operator:
    name = ufunc.__name__

    def method(self: Value, other: Any, /) -> Any:
        if type(other) in _OWN_OPERANDS and name in UFUNCS:  # numpy would only hand the call back
            run = UFUNCS[name]
            return run(ufunc, other, self) if reflected else run(ufunc, self, other)
        return ufunc(other, self) if reflected else ufunc(self, other)

    return method


class Value(_ArrayBase):
    """A variable with a ``name``, a ``dtype`` and a ``shape``, on which numpy code writes nodes.

    It has an array's operators and indexing, and its usual methods, such as ``sum``, ``reshape`` and ``astype``.

    >>> ctx = OnnxContext()
    >>> x = Value(ctx, ctx.add_input_variable("x", np.float32, ["N", 3]))
    >>> y = np.log1p(x).sum(axis=1) * 2
    >>> y.dtype, y.shape
    (dtype('float32'), ('N',))
    """

    __slots__ = ("ctx", "name")
    ctx: OnnxContext
    name: str
    __array_priority__ = 1000
    __pandas_priority__ = 5000

    if TYPE_CHECKING:

        def __new__(cls, ctx: OnnxContext, variable: str) -> Value: ...

    def __init__(self, ctx: OnnxContext, variable: str) -> None:
        if not ctx.is_variable_defined(variable):
            raise GraphError(f"{variable!r} is not a variable. For a column, use ctx.get_variable_name(column).")
        _set_ctx(self, ctx)
        _set_name(self, variable.name if isinstance(variable, Value) else variable)

    def __setattr__(self, name: str, item: Any) -> NoReturn:
        raise AttributeError(f"a Value never changes, so its {name} cannot be set. Make a new one.")

    def __reduce__(self) -> tuple[Any, ...]:
        return new_value, (self.ctx, self.name)

    @property
    def node(self) -> OnnxNode | None:
        """The node that writes this variable, or None for an input or an initializer."""
        return self.ctx.get_producer(self.name)

    @property
    def dtype(self) -> DType:
        """The element type. Text is ``object``."""
        dtype = self.ctx.peek_type(self.name).dtype
        if dtype is None:
            raise GraphError(f"the dtype of {self.name!r} is not known. Declare it with the variable.")
        return dtype

    @property  # type: ignore[misc]
    def shape(self) -> tuple[Dim, ...]:
        """The size of each axis. A size that varies between runs is a name or None."""
        shape = self.ctx.retrieve_type(self.name).shape
        if shape is None:
            raise GraphError(f"the shape of {self.name!r} is not known. Declare it with the variable.")
        return shape

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return len(self.shape)

    @property
    def width(self) -> int:
        """The size of the last axis, which must be fixed."""
        size = self.shape[-1]
        if not isinstance(size, int):
            raise UnsupportedError(f"the last axis of {self!r} must have a fixed size here.")
        return size

    @property
    def size(self) -> int:
        """The number of elements, which must be fixed."""
        sizes = [size for size in self.shape if isinstance(size, int)]
        if len(sizes) < self.ndim:
            self._has_no_data("the number of elements")
        return math.prod(sizes)

    @property
    def T(self) -> Result:
        """The transpose."""
        return self.transpose()

    def declared(self, shape: Shape) -> Value:
        """Record sizes that inference cannot find, and return this Value."""
        self.ctx.declare(self.name, None, shape)
        return self

    def reshape(self, *shape: Any, order: str = "C") -> Result:
        return apply("reshape", self, shape[0] if len(shape) == 1 else shape, order)

    def transpose(self, *axes: Any) -> Result:
        return apply("transpose", self, (axes[0] if len(axes) == 1 else axes) or None)

    def astype(self, dtype: Any, copy: bool = True) -> Result:
        return apply("astype", self, dtype)

    def __getitem__(self, key: Any) -> Result:
        return apply("__getitem__", self, key)

    def __setitem__(self, key: Any, value: Any) -> NoReturn:
        raise UnsupportedError("a Value cannot be changed in place. Make a new one with np.where or np.concatenate.")

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        name = ufunc.__name__
        if method == "reduce" and name in _REDUCTIONS:
            return apply(_REDUCTIONS[name], *inputs, **{"axis": 0, **options})
        if method != "__call__" or name not in UFUNCS:
            raise UnsupportedError(
                f"the ufunc {name}{'' if method == '__call__' else f'.{method}'} has no ONNX form here."
            )
        if options and (unknown := options.keys() - {"dtype"}):
            raise UnsupportedError(f"{name} on a Value does not take {', '.join(sorted(unknown))}.")
        return UFUNCS[name](ufunc, *inputs, **options)

    def __array_function__(self, function: Any, types: Any, args: Any, options: Any) -> Any:
        module = function.__module__.removeprefix("numpy").lstrip(".")
        return apply(f"{module}.{function.__name__}".lstrip("."), *args, **options)

    def _has_no_data(self, use: str) -> NoReturn:
        raise UnsupportedError(f"{use} needs the data itself, which exists only when the model runs.")

    def __bool__(self) -> NoReturn:
        self._has_no_data("a branch (use np.where instead)")

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray[Any, Any]:
        raise UnsupportedError(
            "conversion to a numpy array needs the data itself, which exists only when the model runs. Use np.stack to "
            "join Values, np.isnan to find gaps, and op.Gather or, in an exporter, np.take to index a fixed table."
        )

    def __float__(self) -> NoReturn:
        self._has_no_data("conversion to a Python number")

    __int__ = __index__ = __complex__ = item = tolist = __float__

    def __len__(self) -> int:
        return self._row_count("the number of rows")

    def __iter__(self) -> Iterator[Value]:
        return (self[position] for position in range(self._row_count("a loop over rows")))

    def _row_count(self, use: str) -> int:
        size = self.shape[0] if self.shape else None
        return size if isinstance(size, int) else self._has_no_data(use)

    def __repr__(self) -> str:
        return f"Value({self.name!r}, {self.ctx.peek_type(self.name)})"

    def __neg__(self) -> Result:
        return np.negative(self)

    def __pos__(self) -> Result:
        return np.positive(self)

    def __abs__(self) -> Result:
        return np.absolute(self)

    def __invert__(self) -> Result:
        return np.invert(self)

    def __divmod__(self, other: Any) -> tuple[Value, Value]:
        return self // other, self % other

    def __rdivmod__(self, other: Any) -> tuple[Value, Value]:
        return other // self, other % self

    def __round__(self, decimals: int = 0) -> Result:
        return apply("round", self, decimals)

    def __eq__(self, other: Any) -> Result:
        return np.equal(self, other)

    def __ne__(self, other: Any) -> Result:
        return np.not_equal(self, other)

    __hash__ = None

    # Without these annotations, pyright would give the results the types that an array's methods have.
    __add__: ClassVar[_Operator] = _operator(np.add)
    __radd__: ClassVar[_Operator] = _operator(np.add, True)
    __sub__: ClassVar[_Operator] = _operator(np.subtract)
    __rsub__: ClassVar[_Operator] = _operator(np.subtract, True)
    __mul__: ClassVar[_Operator] = _operator(np.multiply)
    __rmul__: ClassVar[_Operator] = _operator(np.multiply, True)
    __truediv__: ClassVar[_Operator] = _operator(np.divide)
    __rtruediv__: ClassVar[_Operator] = _operator(np.divide, True)
    __floordiv__: ClassVar[_Operator] = _operator(np.floor_divide)
    __rfloordiv__: ClassVar[_Operator] = _operator(np.floor_divide, True)
    __mod__: ClassVar[_Operator] = _operator(np.remainder)
    __rmod__: ClassVar[_Operator] = _operator(np.remainder, True)
    __pow__: ClassVar[_Operator] = _operator(np.power)
    __rpow__: ClassVar[_Operator] = _operator(np.power, True)
    __matmul__: ClassVar[_Operator] = _operator(np.matmul)
    __rmatmul__: ClassVar[_Operator] = _operator(np.matmul, True)
    __and__: ClassVar[_Operator] = _operator(np.bitwise_and)
    __rand__: ClassVar[_Operator] = _operator(np.bitwise_and, True)
    __or__: ClassVar[_Operator] = _operator(np.bitwise_or)
    __ror__: ClassVar[_Operator] = _operator(np.bitwise_or, True)
    __xor__: ClassVar[_Operator] = _operator(np.bitwise_xor)
    __rxor__: ClassVar[_Operator] = _operator(np.bitwise_xor, True)
    __lt__: ClassVar[_Operator] = _operator(np.less)
    __le__: ClassVar[_Operator] = _operator(np.less_equal)
    __gt__: ClassVar[_Operator] = _operator(np.greater)
    __ge__: ClassVar[_Operator] = _operator(np.greater_equal)
    __lshift__: ClassVar[_Operator] = _operator(np.left_shift)
    __rlshift__: ClassVar[_Operator] = _operator(np.left_shift, True)
    __rshift__: ClassVar[_Operator] = _operator(np.right_shift)
    __rrshift__: ClassVar[_Operator] = _operator(np.right_shift, True)
    sum: ClassVar[_Method] = _method("sum")
    prod: ClassVar[_Method] = _method("prod")
    mean: ClassVar[_Method] = _method("mean")
    std: ClassVar[_Method] = _method("std")
    var: ClassVar[_Method] = _method("var")
    min: ClassVar[_Method] = _method("min")
    max: ClassVar[_Method] = _method("max")
    argmin: ClassVar[_Method] = _method("argmin")
    argmax: ClassVar[_Method] = _method("argmax")
    any: ClassVar[_Method] = _method("any")
    all: ClassVar[_Method] = _method("all")
    cumsum: ClassVar[_Method] = _method("cumsum")
    cumprod: ClassVar[_Method] = _method("cumprod")
    argsort: ClassVar[_Method] = _method("argsort")
    swapaxes: ClassVar[_Method] = _method("swapaxes")
    dot: ClassVar[_Method] = _method("dot")
    clip: ClassVar[_Method] = _method("clip")
    round: ClassVar[_Method] = _method("round")
    take: ClassVar[_Method] = _method("take")
    repeat: ClassVar[_Method] = _method("repeat")
    squeeze: ClassVar[_Method] = _method("squeeze")
    ravel: ClassVar[_Method] = _method("ravel")
    flatten: ClassVar[_Method] = _method("ravel")
    copy: ClassVar[_Method] = _method("copy")


_OWN_OPERANDS = {Value, int, float}
_new = object.__new__
_set_ctx, _set_name = (getattr(Value, slot).__set__ for slot in Value.__slots__)


def new_value(ctx: OnnxContext, variable: str) -> Value:
    """The Value of a variable that is known to exist."""
    value: Value = _new(Value)
    _set_ctx(value, ctx)
    _set_name(value, variable)
    return value


_REDUCTIONS = {"add": "sum", "multiply": "prod", "maximum": "max", "minimum": "min"}
_REDUCTIONS |= {"logical_or": "any", "logical_and": "all"}

# What a Value's methods and `op` return. With Any in it, a type checker lets the same variable take the result of a
# numpy function next, which numpy's stubs call an array. Parameters are plain Values.
Result: TypeAlias = Value | Any
# What a formula takes that also works on fixed numbers.
Operand: TypeAlias = Value | np.ndarray[Any, Any] | float
