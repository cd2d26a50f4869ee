"""A module per family, found by its being here. Each defines FAMILY: inputs, right answers and peers' forms."""

import importlib
import pkgutil
from functools import cache

from bench.task import Family, Operator
from bench.workloads import Case


@cache
def families() -> list[Family]:
    return [
        importlib.import_module(f"{__name__}.{module.name}").FAMILY for module in pkgutil.iter_modules(__path__)
    ]


def described_operators() -> set[str]:
    return {op for family in families() for op in family.operators}


def family_of(case_id: str, op: str) -> Family:
    """Of the families that have the operator, the one with which the id starts, or else the first."""
    candidates = [family for family in families() if op in family.operators]
    return next((family for family in candidates if case_id.startswith(f"{family.name}/")), candidates[0])


def operator_of(case: Case) -> Operator:
    return family_of(case.id, case.op).operators[case.op]
