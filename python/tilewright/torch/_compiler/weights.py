"""Weights that the caller has promised not to change, as Constants.

PyTorch shares one compiled graph between all the instances of a module, and passes the weights in each call. So
they are told apart by their identity, and what was made of them is dropped when they are.
"""

import weakref
from collections.abc import Collection, Sequence
from typing import Any

from torch import Tensor, nn
from torch.utils.weak import WeakIdKeyDictionary

import tilewright as tw

# One for each tensor, so that a model's graphs for a prompt and for a next token share their packed weights.
_constants = WeakIdKeyDictionary()


def forget_constants() -> None:
    _constants.clear()


def _version_of(weight: Tensor) -> int | None:
    return None if weight.is_inference() else weight._version


def _state_of(weight: Tensor) -> tuple[Any, ...]:
    return weight.data_ptr(), weight.shape, weight.stride(), weight.dtype, _version_of(weight)


def _constant_of(weight: Tensor) -> tw.Constant:
    state, constant = _constants.get(weight, (None, None))
    if constant is None or state != _state_of(weight):
        # `data` shares the memory, but does not keep the tensor that is our key alive.
        constant = tw.Constant(weight.data, copy=False)
        _constants[weight] = _state_of(weight), constant
    return constant  # type: ignore[no-any-return]


class Frozen:
    """Some of a region's arguments as constants, and the plans that hold them."""

    def __init__(self, args: Sequence[Any], places: Sequence[int]) -> None:
        self.constants = {place: _constant_of(args[place]) for place in places}
        self.varying = [i for i, arg in enumerate(args) if isinstance(arg, Tensor) and i not in self.constants]
        self.plans: dict[tuple[Any, ...], Any] = {}
        # Loading a checkpoint changes all the weights, so one of them shows it. Reading every version would add 3%
        # to the time of a small model.
        self._versions = [(place, _version_of(args[place])) for place in places[:1]]

    def is_stale(self, args: Sequence[Any]) -> bool:
        return any(_version_of(args[place]) != version for place, version in self._versions)


class FrozenWeights:
    """A Frozen for each set of weights with which a region is called.

    Other buffers than a batch norm's statistics often hold state, such as a cache or a count of steps, which nobody
    thinks of as a weight. So those stay inputs.
    """

    def __init__(self, weights: Sequence[int], statistics: Collection[int]) -> None:
        """Both are places among the arguments. Of `weights`, only parameters and `statistics` are frozen."""
        self._weights, self._statistics = weights, statistics
        self._places: list[int] | None = None
        self._sets: dict[tuple[int, ...], Frozen] = {}

    def find(self, args: Sequence[Any]) -> Frozen:
        if self._places is None:
            self._places = [i for i in self._weights if i in self._statistics or isinstance(args[i], nn.Parameter)]
        key = tuple(map(id, map(args.__getitem__, self._places)))
        frozen = self._sets.get(key)
        if frozen is None:
            for place in self._places:
                weakref.finalize(args[place], _drop, weakref.ref(self), key).atexit = False
        if frozen is None or frozen.is_stale(args):
            frozen = self._sets[key] = Frozen(args, self._places)
        return frozen


def _drop(weights: "weakref.ref[FrozenWeights]", key: tuple[int, ...]) -> None:
    if (alive := weights()) is not None:
        alive._sets.pop(key, None)
