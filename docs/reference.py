"""Writes docs/api.md from the signatures and docstrings of the public API."""

import inspect
import re
from functools import cached_property
from pathlib import Path

import onnxctx
import onnxctx.mlflow
import onnxctx.testing

PAGE = Path(__file__).with_name("api.md")
INTRODUCTION = """\
# API reference

`make docs` generates this page from the docstrings. The examples assume `import numpy as np` and
`from onnxctx import *`."""


def markdown(docstring):
    """Examples become code blocks, and reStructuredText's markup becomes Markdown's."""
    paragraphs = []
    for paragraph in re.split(r"\n\s*\n", inspect.cleandoc(docstring)):
        if paragraph.startswith(">>>"):
            paragraphs.append(f"~~~pycon\n{paragraph}\n~~~")
        else:
            paragraphs.append(re.sub(r":\w+:`~?", "`", paragraph).replace("``", "`"))
    return "\n\n".join(paragraphs)


def call(name, function, *, bound=False):
    """The call with its defaults. Annotations are left to the editor, since many name internal aliases."""
    parameters = list(inspect.signature(function).parameters.values())[bound:]
    plain = inspect.Signature([parameter.replace(annotation=inspect.Parameter.empty) for parameter in parameters])
    return name + re.sub(r"<[^<>]+ at 0x\w+>", "...", re.sub(r"<class '([\w.]+)'>", r"\1", str(plain)))


def members(cls):
    """The documented public methods and properties of a class, in the order of their definition."""
    found = {}
    for base in cls.__mro__:
        for name, member in vars(base).items() if base.__module__.startswith("onnxctx") else ():
            if not name.startswith("_"):
                found.setdefault(name, member)
    for name, member in found.items():
        if isinstance(member, property | cached_property):
            heading = name
        elif isinstance(member, staticmethod | classmethod):
            heading = call(name, getattr(cls, name))
        elif inspect.isfunction(member):
            heading = call(name, member, bound=True)
        else:
            continue
        if member.__doc__:
            yield f"### `{cls.__name__}.{heading}`\n\n{markdown(member.__doc__)}"


def section(name, item):
    if inspect.isfunction(item):
        heading = call(name, item)
    elif inspect.isclass(item) and inspect.isfunction(item.__init__):
        heading = call(name, item.__init__, bound=True)
    else:
        heading = name
    parts = [f'<a id="{name}"></a>\n\n## `{heading}`', markdown(item.__doc__)]
    return "\n\n".join([*parts, *(members(item) if inspect.isclass(item) else ())])


def page():
    items = {name: getattr(onnxctx, name) for name in sorted(onnxctx.__all__, key=str.lower) if name[0] != "_"}
    items |= {f"mlflow.{name}": getattr(onnxctx.mlflow, name) for name in onnxctx.mlflow.__all__}
    items["testing.check_exporter"] = onnxctx.testing.check_exporter
    contents = ", ".join(f"[`{name}`](#{name})" for name in items)
    return "\n\n".join([INTRODUCTION, contents, *(section(name, item) for name, item in items.items())]) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page())
