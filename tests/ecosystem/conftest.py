"""Notes which classes of other libraries the passing tests export, for the page of supported estimators.

`--proven=write` stores the result in proven.json, and `--proven=check` fails if that file says anything else.
"""

import json
from collections import defaultdict
from importlib import metadata
from pathlib import Path

import pytest

import onnxctx.estimators
from onnxctx import UnsupportedError
from onnxctx.export import registry

PROVEN = Path(__file__).with_name("proven.json")
# The distribution that holds each package.
LIBRARIES = {
    "category_encoders": "category-encoders",
    "feature_engine": "feature-engine",
    "flaml": "flaml",
    "imblearn": "imbalanced-learn",
    "interpret": "interpret-core",
    "mapie": "mapie",
    "mlxtend": "mlxtend",
    "ngboost": "ngboost",
    "optbinning": "optbinning",
    "optuna_integration": "optuna-integration",
    "pyod": "pyod",
    "sklego": "scikit-lego",
    "skrub": "skrub",
    "statsmodels": "statsmodels",
}
facts = set()


def pytest_addoption(parser):
    parser.addoption("--proven", choices=["write", "check"], help="what to do with proven.json after a whole run")


@pytest.fixture(autouse=True)
def note_exports(monkeypatch, record_property):
    convert = onnxctx.estimators.convert

    def note(cls, outcome, detail):
        library = LIBRARIES.get(cls.__module__.partition(".")[0])
        if library and not cls.__name__.startswith("_") and not detail.startswith("_"):
            record_property("proven", (library, outcome, cls.__name__, detail))

    def noting(estimator, *args, **options):
        try:
            conversion = convert(estimator, *args, **options)
        except UnsupportedError as error:
            for (cls, _), reason in registry.REFUSALS.items():
                if reason in str(error) and cls.__name__ in str(error):
                    note(cls, "refused", reason)
            raise
        for call in conversion.export.history.calls:
            note(type(call.estimator), "exported", call.method)
        for name in conversion.sample.questions:
            if hasattr(estimator, name):
                note(type(estimator), "exported", name)
        return conversion

    monkeypatch.setattr(onnxctx.estimators, "convert", noting)


def pytest_runtest_logreport(report):
    if report.when == "call" and report.passed:
        facts.update(tuple(fact) for name, fact in report.user_properties if name == "proven")


def pytest_sessionfinish(session, exitstatus):
    action = session.config.getoption("--proven", None)
    if not action or exitstatus or hasattr(session.config, "workerinput"):
        return
    proven = defaultdict(lambda: {"exported": {}, "refused": {}})
    for library, outcome, cls, detail in sorted(facts):
        proven[library][outcome].setdefault(cls, []).append(detail)
    if action == "write":
        entries = {library: {"version": metadata.version(library), **own} for library, own in proven.items()}
        PROVEN.write_text(json.dumps(entries, indent=1) + "\n", encoding="utf-8")
        return
    stored = json.loads(PROVEN.read_text(encoding="utf-8"))
    if {library: {key: own[key] for key in ("exported", "refused")} for library, own in stored.items()} != proven:
        print("\nproven.json differs from what the tests export. Run `make test-ecosystem PROVEN=write docs`.")
        session.exitstatus = pytest.ExitCode.TESTS_FAILED
