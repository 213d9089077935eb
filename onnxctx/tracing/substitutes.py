"""Lets an adapter replace one function of a library, so that the rest of the library's code can be traced."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from onnxctx.array import Value
from onnxctx.array.value import F
from onnxctx.export.authors import as_an_authors_code
from onnxctx.tracing.arrays.array import to_array, wrapped
from onnxctx.tracing.engine import paths
from onnxctx.tracing.engine.calling import callee
from onnxctx.tracing.engine.replacements import replaces
from onnxctx.tracing.engine.symbolic import traced_in, unwrapped, with_batch


def substitutes(name: str, *, traced: bool = False) -> Callable[[F], F]:
    """Register what traced code calls in place of the function with this dotted name, when it passes it the rows.

    The substitute gets a Value for each argument that depends on the rows, and returns a Value. One that is
    ``traced`` is ordinary numpy and pandas code instead, so it can take and return a data frame.

    >>> @substitutes("my_library.kernels.cube")
    ... def _(x):
    ...     return x * x * x
    """

    def register(function: F) -> F:
        def on_values(*args: Any, **options: Any) -> Any:
            with (
                paths.checks_on_this_path(to_array(next(traced_in([args, options]))).value.ctx),
                as_an_authors_code(function),
            ):
                result = function(*unwrapped(args), **unwrapped(options))
            return wrapped(with_batch(result) if isinstance(result, Value) and result.shape[:1] == (None,) else result)

        replaces(name)((lambda *args, **options: callee(function)(*args, **options)) if traced else on_values)
        return function

    return register
