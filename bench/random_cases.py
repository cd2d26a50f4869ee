"""Seeded random shapes, layouts and types, to find the cliffs between the standard workloads."""

import math
from collections.abc import Callable
from typing import Any

from bench.draw import Draw
from bench.families import families
from bench.workloads import Case

# Beyond this, checking a convolution's many forms takes minutes.
_MOST_MULTIPLY_ADDS = 2e9


class _Draw(Draw):
    """The fields of one case, from its family's method."""

    def transpose(self) -> dict[str, Any]:
        order = list(range(self.randint(2, 5)))
        while order == sorted(order):
            self.shuffle(order)
        dtype = self.choice(["float32", "float32", "float16", "uint8", "float64"])
        return {
            "shape": [max(length, 2) for length in self.lengths(len(order), self.elements)],
            "dtype": dtype,
            "args": {"perm": order},
        }

    def broadcast(self) -> dict[str, Any]:
        full = [max(length, 2) for length in self.lengths(self.randint(2, 4), self.elements)]
        repeated = self.sample(range(len(full)), self.randint(1, len(full) - 1))
        shape = [1 if axis in repeated else length for axis, length in enumerate(full)]
        return {"op": "broadcast_to", "shape": shape, "dtype": self.floats(), "args": {"shape": full}}

    def pad(self) -> dict[str, Any]:
        fields = self.images(5)
        pads = [[0, 0]] * 2 + [[self.randint(0, 3), self.randint(1, 3)] for _ in fields["shape"][2:]]
        return fields | {"args": {"pads": pads, "mode": self.choice(["constant", "reflect", "edge", "circular"])}}

    def max_pool(self) -> dict[str, Any]:
        fields = self.images(5)
        axes, kernel = len(fields["shape"]) - 2, self.choice([2, 2, 3, 3, 4, 5])
        window = {"kernel": [kernel] * axes, "stride": [self.choice([1, 2, kernel])] * axes}
        return fields | {"args": window | {"padding": self.choice([0, (kernel - 1) // 2])}}

    def softmax(self) -> dict[str, Any]:
        shape = [max(length, 2) for length in self.lengths(self.randint(2, 4), self.elements)]
        return {
            "shape": shape,
            "dtype": self.floats(),
            "args": {"axis": self.choice([-1, self.randrange(len(shape))])},
        }

    def group_norm(self) -> dict[str, Any]:
        groups = self.choice([1, 4, 8, 32, 32])
        return self.images(2, groups * self.length(self.between(1, 32))) | {"args": {"groups": groups}}

    def lp_norm(self) -> dict[str, Any]:
        shape = [max(length, 2) for length in self.lengths(self.randint(1, 4), self.elements)]
        axes = sorted(self.sample(range(len(shape)), self.randint(1, len(shape))))
        p = self.choice([2, 2, 2, 1, 3, "inf"])
        dtype = self.floats()
        if p == 1 and dtype == "float16":  # A long sum of magnitudes would not fit it.
            dtype = "bfloat16"
        return {"shape": shape, "dtype": dtype, "args": {"p": p, "axes": axes}}

    def convolution(self, is_transposed: bool) -> dict[str, Any]:
        ins, outs = (self.length(self.between(3, 256)) for _ in range(2))
        kernel, stride = self.choice(
            [(2, 2), (3, 2), (4, 2), (3, 1)] if is_transposed else [(1, 1), (3, 1), (3, 2), (5, 1)]
        )
        groups = ins if self.random() < 0.15 else 1
        weight = [ins, 1] if groups > 1 else [ins, outs] if is_transposed else [outs, ins]
        self.elements = min(self.elements / 4, _MOST_MULTIPLY_ADDS / kernel**3 / (1 if groups > 1 else outs), 2e6)
        fields = self.images(5, ins)
        weight += [kernel] * (len(fields["shape"]) - 2)
        args = {"stride": stride, "padding": (kernel - 1) // 2, "groups": groups}
        return fields | {"dtype": "float32", "weight": weight, "args": args}

    def fft(self) -> dict[str, Any]:
        axes = self.choices([1, 2, 3], [4, 2, 1])[0]
        points = min(self.between(16, 2**20), self.elements / 2)
        lengths = [max(self.length(points ** (1 / axes)), 2) for _ in range(axes)]
        op, dtype = self.choice(
            [("fftn", "complex64"), ("ifftn", "complex64"), ("rfftn", "float32"), ("fftn", "complex128")]
        )
        batch = self.length(max(min(self.elements / 2, 4e6) / math.prod(lengths), 1))
        return {
            "op": f"fft.{op}",
            "shape": [batch, *lengths],
            "dtype": dtype,
            "args": {"axes": list(range(1, axes + 1))},
        }


_FAMILIES: dict[str, Callable[[_Draw], dict[str, Any]]] = {
    "transpose": _Draw.transpose,
    "broadcast": _Draw.broadcast,
    "pad": _Draw.pad,
    "pad_grad": _Draw.pad,
    "max_pool": _Draw.max_pool,
    "max_pool_values": lambda draw: draw.max_pool() | {"op": "max_pool"},
    "max_pool_grad": _Draw.max_pool,
    "softmax": _Draw.softmax,
    "softmax_grad": _Draw.softmax,
    "group_norm": _Draw.group_norm,
    "group_norm_grad": _Draw.group_norm,
    "lp_norm": _Draw.lp_norm,
    "conv_transpose": lambda draw: draw.convolution(is_transposed=True),
    "conv": lambda draw: draw.convolution(is_transposed=False),
    "fft": _Draw.fft,
}


def random_cases(count: int) -> list[Case]:
    """That many cases of the families above, which take turns. After each round, every family with a `draw` of its
    own adds one more. A case depends only on its id.
    """
    names = list(_FAMILIES)
    cases = []
    for number in range(count):
        round_number, turn = divmod(number, len(names))
        drawn = [(names[turn], number, _FAMILIES[names[turn]](_Draw(f"case {number}")))]
        if turn == len(names) - 1:
            drawn += [
                (family.name, round_number, family.draw(Draw(f"{family.name} {round_number}")))
                for family in families()
                if family.draw
            ]
        cases += [Case(f"{name}/random-{n}", fields.pop("op", name), **fields) for name, n, fields in drawn]
    return cases
