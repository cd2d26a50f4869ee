"""Prints src/backends/cpu/simd/polynomials.h: the minimax polynomials of the CPU's vector functions.

Run it as `python scripts/fit_polynomials.py`, and format the result. It needs mpmath.
"""

import itertools
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from mpmath import mp

mp.dps = 70

Function = Callable[[Any], Any]
_GRID = 500
_ROUNDS = 12


@dataclass(frozen=True)
class Fit:
    name: str
    meaning: str
    function: Function
    weight: Function  # What an error of the polynomial does to the result that it is part of.
    low: float
    high: tuple[float, float]  # For float32, and for float64.
    terms: tuple[int, int]


def _remez(fit: Fit, high: float, terms: int) -> tuple[list[Any], Any]:
    """The coefficients, lowest first, and their worst weighted error on a grid."""
    grid = [fit.low + (high - fit.low) * (1 - mp.cospi((i + mp.mpf(0.5)) / _GRID)) / 2 for i in range(_GRID)]
    values, weights = [fit.function(x) for x in grid], [abs(fit.weight(x)) for x in grid]
    nodes = [round((i + 0.4) * _GRID / (terms + 1)) for i in range(terms + 1)]
    for _ in range(_ROUNDS):
        rows = [[grid[i] ** k for k in range(terms)] + [(-1) ** n / weights[i]] for n, i in enumerate(nodes)]
        coefficients = list(mp.lu_solve(rows, [values[i] for i in nodes]))[:-1]
        errors = [
            w * (v - mp.polyval(coefficients[::-1], x)) for x, v, w in zip(grid, values, weights, strict=True)
        ]
        sizes = [abs(error) for error in errors]
        runs = itertools.groupby(range(_GRID), [error > 0 for error in errors].__getitem__)
        nodes = [max(run, key=sizes.__getitem__) for _, run in runs]
        while len(nodes) > terms + 1:
            nodes.pop(0 if sizes[nodes[0]] < sizes[nodes[-1]] else -1)
    return coefficients, max(sizes)


def _tail(a: Any) -> Any:
    return mp.ncdf(-a)


def _atanh_rest(z: Any) -> Any:
    return (mp.atanh(mp.sqrt(z)) / mp.sqrt(z) - 1) / z


_HALF_LN2 = 0.347
_LARGEST_SQUARE = 0.02945  # Of (m - 1) / (m + 1), for m from sqrt(1/2) to sqrt(2).

_FITS = [
    Fit(
        "kExpm1",
        "e^r = 1 + r + r^2 P(r)",
        lambda r: (mp.expm1(r) - r) / r**2,
        lambda r: abs(r) + 0.05,
        -_HALF_LN2,
        (_HALF_LN2, _HALF_LN2),
        (5, 10),
    ),
    Fit(
        "kQuickExp",
        "e^r = 1 + r P(r)",
        lambda r: mp.expm1(r) / r,
        lambda r: (abs(r) + 0.02) / mp.exp(r),
        -_HALF_LN2,
        (_HALF_LN2, _HALF_LN2),
        (5, 11),
    ),
    Fit(
        "kExp2",
        "2^f = 1 + f P(f)",
        lambda f: (2**f - 1) / f,
        lambda f: (abs(f) + 0.02) / 2**f,
        -0.5,
        (0.5, 0.5),
        (5, 11),
    ),
    Fit(
        "kLog",
        "2 atanh(s) = 2 s + s^3 P(s^2)",
        lambda z: 2 * _atanh_rest(z),
        lambda z: z / 2,
        0,
        (_LARGEST_SQUARE, _LARGEST_SQUARE),
        (3, 7),
    ),
    Fit(
        "kLongLog",
        "2 atanh(s) = 2 s + 2/3 s^3 + s^5 P(s^2)",
        lambda z: 2 * (_atanh_rest(z) - mp.mpf(1) / 3) / z,
        lambda z: z * z / 2,
        0,
        (_LARGEST_SQUARE, _LARGEST_SQUARE),
        (3, 8),
    ),
    Fit(
        "kSoftplus",
        "2 atanh(w / 2) = w + w^3 P(w^2)",
        lambda z: _atanh_rest(z / 4) / 4,
        lambda z: z,
        0,
        (0.445, 0.445),
        (4, 10),
    ),
    Fit(
        "kSin",
        "sin(r) = r + r^3 P(r^2)",
        lambda z: (mp.sinc(mp.sqrt(z)) - 1) / z,
        lambda z: z / mp.sinc(mp.sqrt(z)),
        0,
        (2.49, 2.47),
        (4, 8),
    ),
    Fit(
        "kErf",
        "erfc(a) = e^(a P(a))",
        lambda a: mp.log(mp.erfc(a)) / a,
        lambda a: a * mp.erfc(a) / mp.erf(a),
        0,
        (4, 6),
        (8, 24),
    ),
    Fit(
        "kNormalTail",
        "erfc(a / sqrt(2)) / 2 = 2^(a P(a) - 1)",
        lambda a: mp.log(2 * _tail(a), 2) / a,
        lambda a: a * (_tail(a) + 1e-6) * mp.ln2,
        0,
        (6, 9),
        (8, 26),
    ),
]


def _table(fit: Fit) -> str:
    lists, errors = [], []
    for high, terms, dtype in zip(fit.high, fit.terms, (np.float32, np.float64), strict=True):
        coefficients, error = _remez(fit, high, terms)
        suffix = "F" if dtype is np.float32 else ""
        lists.append(", ".join(f"{dtype(coefficient)!s}{suffix}" for coefficient in coefficients))
        errors.append(f"{float(error):.1e}")
    ends = " and ".join(f"{high:g}" for high in dict.fromkeys(fit.high))
    return (
        f"/// {fit.meaning}. P is fitted from {fit.low:g} to {ends}, and adds errors of {' and '.join(errors)}.\n"
        f"inline constexpr Polynomial {fit.name}{{std::array{{{lists[0]}}}, std::array{{{lists[1]}}}}};\n"
    )


def _floats(numbers: list[Any]) -> str:
    return "{" + ", ".join(f"{np.float32(number)!s}F" for number in numbers) + "}"


def _piecewise_tables() -> str:
    """AVX-512 looks up one of 32 float32 numbers in a single instruction."""
    step = mp.mpf(3) / 16

    def fit_piece(i: int) -> list[Any]:
        return _remez(Fit("", "", lambda t: _tail((i + t) * step), lambda _: 1, -0.5, (0.5, 0.5), (5, 5)), 0.5, 5)[
            0
        ]

    pieces = [fit_piece(i) for i in range(31)]
    rows = ", ".join(_floats([*powers, 0]) for powers in zip(*pieces, strict=True))
    reach = float(mp.ln2 / 64)
    near_zero, _ = _remez(replace(_FITS[1], weight=lambda r: abs(r) + reach / 50, low=-reach), reach, 2)
    return f"""/// erfc(a / sqrt(2)) / 2 at a = (i + t) 3 / 16, for |t| <= 1/2.
/// The coefficient of t^k is at [k][i]. The last piece is 0.
alignas(64) inline constexpr float kNormalTailPieces[5][32]{{{rows}}};

/// 2^(i / 32).
alignas(64) inline constexpr float kRootsOfTwo[32]{_floats([2 ** (mp.mpf(i) / 32) for i in range(32)])};
/// e^r = 1 + r P(r), for what those leave.
inline constexpr float kExpNearZero[2]{_floats(near_zero)};
"""


_HEAD = """// Minimax polynomials for float32 and float64, as scripts/fit_polynomials.py prints them.
#pragma once

#include <array>

namespace tilewright::cpu {

/// The coefficients, lowest first.
template <std::size_t float_terms, std::size_t double_terms>
struct Polynomial {
  constexpr Polynomial(std::array<float, float_terms> narrow, std::array<double, double_terms> wide)
      : for_float(narrow), for_double(wide) {}

  std::array<float, float_terms> for_float;
  std::array<double, double_terms> for_double;
};
"""

if __name__ == "__main__":
    print(_HEAD, *map(_table, _FITS), _piecewise_tables(), "}  // namespace tilewright::cpu", sep="\n")
