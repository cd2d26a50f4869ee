"""Weights that the caller has promised not to change, as Constants.

PyTorch shares one compiled graph between all the instances of a module, and passes the weights in each call. So they
are told apart by their identity, and what was made of them is dropped when they are.
"""

import operator
import weakref
from collections.abc import Sequence
from typing import Any

from torch import Tensor, nn
from torch.utils.weak import WeakIdKeyDictionary

import tilewright as tw

# One for each tensor, so that a model's graphs for a prompt and for a next token share their packed weights.
_constants = WeakIdKeyDictionary()
_version = operator.attrgetter("_version")


def forget_constants() -> None:
    _constants.clear()


def _state_of(weight: Tensor) -> tuple[Any, ...]:
    return weight.data_ptr(), weight.shape, weight.stride(), weight.dtype, weight.is_inference() or weight._version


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
        self.varying = [
            place for place, arg in enumerate(args) if isinstance(arg, Tensor) and place not in self.constants
        ]
        self.plans: dict[tuple[Any, ...], Any] = {}
        self._buffers = {
            place: weakref.ref(args[place]) for place in places if not isinstance(args[place], nn.Parameter)
        }
        # Loading a checkpoint changes all the parameters, so one of them will show it. Reading every version would add
        # 3% to the time of a small model. A tensor that was made in inference mode has no version.
        watched = [*self._buffers, *[place for place in places if place not in self._buffers][:1]]
        self._versioned = [place for place in watched if not args[place].is_inference()]
        self._versions = self._versions_in(args)

    def _versions_in(self, args: Sequence[Any]) -> list[int]:
        return list(map(_version, map(args.__getitem__, self._versioned)))

    def changed(self, args: Sequence[Any]) -> set[int]:
        """The places at which the promise is seen to be broken, by a buffer that is another or by a new version."""
        replaced = {place for place, buffer in self._buffers.items() if buffer() is not args[place]}
        if replaced or (versions := self._versions_in(args)) == self._versions:
            return replaced
        return {place for place, a, b in zip(self._versioned, versions, self._versions, strict=True) if a != b}


class FrozenWeights:
    """A Frozen for each set of parameters with which a region is called."""

    def __init__(self, places: Sequence[int]) -> None:
        self._places = places
        self._parameters: list[int] | None = None
        self._sets: dict[tuple[int, ...], Frozen] = {}

    def find(self, args: Sequence[Any]) -> Frozen:
        if not self._places and self._sets:
            return self._sets[()]
        if self._parameters is None:
            self._parameters = [place for place in self._places if isinstance(args[place], nn.Parameter)]
        key = tuple(map(id, map(args.__getitem__, self._parameters)))
        frozen = self._sets.get(key)
        if frozen is None:
            frozen = self._sets[key] = Frozen(args, self._places)
            for place in self._parameters:
                weakref.finalize(args[place], _drop, weakref.ref(self), key).atexit = False
        elif changed := frozen.changed(args):
            # A parameter was loaded anew, and is frozen again. A buffer that changes holds state, and is an input from
            # now on.
            places = [place for place in frozen.constants if place not in changed or place in self._parameters]
            frozen = self._sets[key] = Frozen(args, places)
        return frozen


def _drop(weights: "weakref.ref[FrozenWeights]", key: tuple[int, ...]) -> None:
    if (alive := weights()) is not None:
        alive._sets.pop(key, None)
