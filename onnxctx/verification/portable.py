"""What verification adds for a portable model, which takes float32 rows and computes in float32."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from onnxctx.errors import UnsupportedError, VerificationError
from onnxctx.export.conversion import Conversion
from onnxctx.graph.names import step_of
from onnxctx.graph.types import Array
from onnxctx.runner.rejections import Rejection
from onnxctx.runner.session import Runner

ADVICE = (
    "A portable model computes in float32, which is not enough here. Centre and scale the columns before fitting, "
    'fit and export with float32 rows, or leave out target="portable".'
)
ROUNDING_ADVICE = (
    "Rounding the row to float32, which a portable model takes, changes the estimator's own answer. Fit and export "
    'with float32 rows, pass input_dtype=np.float32 to accept the rounding, or leave out target="portable".'
)


@contextmanager
def as_refusals(conversion: Conversion) -> Iterator[None]:
    """A new portable model that differs from its estimator shows that the estimator has no portable form."""
    try:
        yield
    except VerificationError as error:
        if not conversion.sample.options.portable:
            raise
        advice = conversion.sample.options.without_flags
        text = error.args[0].replace('Leave out on_invalid="flag".', advice)
        text = text if 'target="portable"' in text else f"{text.rstrip('.')}. {advice}"
        raise UnsupportedError(text, path=error.path) from None


def within_float32(answers: Array) -> Array:
    """The answers, with infinity for those that are too large for float32."""
    if answers.dtype.kind != "f":
        return answers
    return np.where(np.abs(answers) > np.finfo(np.float32).max, np.copysign(np.inf, answers), answers)


def reason_for_flag(conversion: Conversion, rows: Any) -> Rejection | None:
    """The first check that any of the rows fails, with the step that made it."""
    names = list(dict.fromkeys(flags.name for flags, _, _ in conversion.failures))
    failed = Runner(conversion.model_of(names), threads=1).run(rows)
    for flags, cause, _ in conversion.failures:
        if failed[flags.name].any():
            node = flags.ctx.get_producer(flags.node.inputs[0]) if flags.node else None
            return Rejection(cause, path=step_of(node.name) if node else "")
    return None
