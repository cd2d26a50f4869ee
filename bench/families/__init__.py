"""A module per family, found by its being here. Each defines FAMILY: inputs, right answers, peers' forms, goal."""

import importlib
import pkgutil
from functools import cache

from bench.task import Family


@cache
def families_by_operator() -> dict[str, Family]:
    modules = [importlib.import_module(f"{__name__}.{module.name}") for module in pkgutil.iter_modules(__path__)]
    return {operator: module.FAMILY for module in modules for operator in module.FAMILY.operators}
