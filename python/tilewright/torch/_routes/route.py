import enum
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from tilewright.torch._routes import gains

UNSUPPORTED = "arguments that we do not support"
DTYPE = "a dtype that we do not support"


class Level(enum.Enum):
    KERNEL = enum.auto()  # Below autograd, which stays PyTorch's.
    COMPOSITE = enum.auto()  # PyTorch makes it of other operators, whose gradients give its own.
    BOTH = enum.auto()  # It has a kernel, but its gradient has none.


def _left_to_parts(*_: object, **__: object) -> str:
    return "a gradient is needed, so its parts are called"


@dataclass(frozen=True)
class Route:
    """Our stand-in for an ATen operator.

    `run` takes its arguments, of which the first is a tensor that is not empty. It returns the results, with
    PyTorch's strides, or else why not, as a string. It may also let our operator raise. It must decline whatever
    PyTorch refuses and we would not. Above autograd, `differentiable` takes its place if a gradient is needed.

    PyTorch is faster if that tensor has fewer than `least_elements`, which is quick to tell, or unless `is_faster`.
    """

    name: str
    run: Callable[..., Any]
    least_elements: int
    is_faster: Callable[..., bool] = gains.always
    level: Level = Level.KERNEL
    differentiable: Callable[..., Any] = _left_to_parts
