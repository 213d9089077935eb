"""Exporters for scikit-learn, in modules that mirror its own. Importing one registers what it holds."""

import importlib
import pkgutil

for _module in pkgutil.walk_packages(__path__, f"{__name__}."):
    importlib.import_module(_module.name)
