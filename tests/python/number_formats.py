"""What cast must give, worked out from each format's definition in a type that holds every source exactly."""

from functools import cache

import ml_dtypes
import numpy as np

from support import Array

INTEGERS = ["int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64"]
NARROW_FLOATS = ["float16", "bfloat16", "float8_e4m3fn", "float8_e5m2", "hifloat8"]
DTYPES = ["bool", *INTEGERS, *NARROW_FLOATS, "float32", "float64", "complex64", "complex128"]

# Prefix: the widths of the exponent and the fraction.
HIFLOAT8_WIDTHS = {"11": (4, 1), "10": (3, 2), "01": (2, 3), "001": (1, 3), "0001": (0, 3)}


def storage(dtype: str) -> np.dtype[np.generic]:
    """NumPy's dtype of that name; hifloat8 is kept as its codes."""
    return np.dtype("uint8" if dtype == "hifloat8" else getattr(ml_dtypes, dtype, dtype))


def hifloat8_value(code: int) -> float:
    sign, bits = (-1 if code & 0x80 else 1), f"{code & 0x7F:07b}"
    if code & 0x7F == 0:
        return float("nan") if code else 0.0
    if code & 0x7F == 0x6F:
        return sign * float("inf")
    for prefix, (exponent_width, fraction_width) in HIFLOAT8_WIDTHS.items():
        if bits.startswith(prefix):
            field, fraction = bits[len(prefix) :][:exponent_width], bits[-fraction_width:]
            exponent = int("1" + field[1:], 2) * (-1 if field[0] == "1" else 1) if field else 0
            return sign * 2.0**exponent * (1 + int(fraction, 2) / (1 << fraction_width))
    return sign * 2.0 ** (int(bits, 2) - 23)


HIFLOAT8_VALUES = np.array([hifloat8_value(code) for code in range(256)])


def all_codes(dtype: str) -> Array:
    size = storage(dtype).itemsize
    return np.arange(256**size, dtype=f"u{size}").view(storage(dtype))


def exact(stored: Array, dtype: str) -> Array:
    """The values as long doubles, whose 64 bits or more of precision hold any int64."""
    with np.errstate(invalid="ignore"):
        if dtype in NARROW_FLOATS:
            stored = HIFLOAT8_VALUES[stored] if dtype == "hifloat8" else stored.astype(np.float64)
        return stored.astype(np.clongdouble if dtype.startswith("complex") else np.longdouble)


@cache
def ladder(dtype: str) -> Array:
    """A narrow float's finite magnitudes in order, then the next that its spacing would give, which overflows."""
    values = exact(all_codes(dtype), dtype)
    finite = np.unique(np.abs(values[np.isfinite(values)]))
    return np.append(finite, 49152 if dtype == "hifloat8" else 2 * finite[-1] - finite[-2])


def round_to_narrow_float(values: Array, dtype: str) -> Array:
    rungs = ladder(dtype)
    above = np.searchsorted(rungs, np.abs(values)).clip(1, len(rungs) - 1)
    middle = (rungs[above - 1] + rungs[above]) / 2
    tie_goes_up = True if dtype == "hifloat8" else above % 2 == 0
    rung = above - 1 + ((np.abs(values) > middle) | ((np.abs(values) == middle) & tie_goes_up))
    overflow = np.nan if dtype == "float8_e4m3fn" else np.inf
    rounded = np.copysign(np.where(rung == len(rungs) - 1, overflow, rungs[rung]), values)
    if dtype == "hifloat8":
        rounded[rounded == 0] = 0  # It has one zero.
    return np.where(np.isnan(values), np.nan, rounded)


def expected_cast(stored: Array, source: str, target: str) -> Array:
    """The result's exact values."""
    values = exact(stored, source)
    with np.errstate(invalid="ignore", over="ignore"):
        if target == "bool":
            return exact(values != 0, target)
        if target.startswith("complex"):
            return exact(values.astype(target), target)
        if target in NARROW_FLOATS:
            return round_to_narrow_float(values.real, target)
        if target not in INTEGERS:
            return exact(values.real.astype(target), target)
        if source in INTEGERS:
            return exact(stored.astype(target), target)
        lowest, highest = exact(np.array([np.iinfo(target).min, np.iinfo(target).max], target), target)
        return np.where(np.isnan(values.real), 0, np.trunc(values.real).clip(lowest, highest) + 0)
