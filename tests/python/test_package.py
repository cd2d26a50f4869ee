import ast
import importlib.metadata
import inspect
import pickle
from pathlib import Path

import numpy as np
import pytest

import tilewright as tw


def test_version_is_the_distributions() -> None:
    assert tw.__version__ == importlib.metadata.version("tilewright")


def test_backends() -> None:
    assert {"cpu", "reference"} <= set(tw.backends())


def test_types_are_shipped() -> None:
    assert {"py.typed", "_native.pyi"} <= {path.name for path in Path(tw.__file__).parent.iterdir()}


def test_all_lists_every_public_name() -> None:
    # With `torch` in it, `import *` would need PyTorch.
    assert {name for name in dir(tw) if not name.startswith("_")} - {"torch"} == set(tw.__all__) - {"__version__"}


@pytest.mark.parametrize("name", tw._native.operator_names())
def test_operator_documents_its_arguments_and_takes_the_common_keywords(name: str) -> None:
    op = getattr(tw.fft if name in tw.fft.__all__ else tw, name)
    parameters = inspect.signature(op).parameters
    assert list(parameters)[-3:] == ["out", "strategy", "backend"]
    # numpy.fft takes `out` by position too.
    assert parameters["strategy" if name in np.fft.__all__ else "out"].kind is inspect.Parameter.KEYWORD_ONLY
    assert all(f"{parameter}:" in op.__doc__ for parameter in list(parameters)[:-3])
    assert pickle.loads(pickle.dumps(op)) is op


@pytest.mark.parametrize("name", tw._native.operator_names())
def test_a_functions_defaults_are_its_definitions(name: str) -> None:
    parameters = inspect.signature(getattr(tw.fft if name in tw.fft.__all__ else tw, name)).parameters
    for option, default in tw._native.options_of(name).items():
        ours = parameters[option].default if option in parameters else None
        if ours is None or not default:
            continue
        if isinstance(ours, str | bool):
            assert str(ours).lower() == default, option
        else:
            assert set(np.ravel(ast.literal_eval(default))) == {ours}, option
