"""Fourier transforms of any length, with the signatures of numpy.fft, and else of scipy.fft.

float64 and complex128 are computed in double precision, and the narrower floats in single precision, which the
result then has. Results keep the input's memory order. The input is never changed.

This module is also a back end for SciPy: `scipy.fft.set_backend(tilewright.fft)`.
"""

from tilewright.fft._scipy import call_for_scipy as __ua_function__  # noqa: F401
from tilewright.fft._split import fftn_split, from_panels, to_panels
from tilewright.fft._transforms import (
    fft,
    fft2,
    fftn,
    hfft,
    hfft2,
    hfftn,
    ifft,
    ifft2,
    ifftn,
    ihfft,
    ihfft2,
    ihfftn,
    irfft,
    irfft2,
    irfftn,
    rfft,
    rfft2,
    rfftn,
)

__ua_domain__ = "numpy.scipy.fft"

__all__ = [
    "fft",
    "fft2",
    "fftn",
    "fftn_split",
    "from_panels",
    "hfft",
    "hfft2",
    "hfftn",
    "ifft",
    "ifft2",
    "ifftn",
    "ihfft",
    "ihfft2",
    "ihfftn",
    "irfft",
    "irfft2",
    "irfftn",
    "rfft",
    "rfft2",
    "rfftn",
    "to_panels",
]
