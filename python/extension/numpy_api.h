// NumPy's C API. Its table of functions lives in the one file that defines TILEWRIGHT_OWNS_NUMPY_API.
#pragma once

#include <nanobind/nanobind.h>

#define NPY_NO_DEPRECATED_API NPY_1_22_API_VERSION
#define NPY_TARGET_VERSION NPY_1_22_API_VERSION  // The first with replaceable allocators.
#define PY_ARRAY_UNIQUE_SYMBOL tilewright_numpy_api
#ifndef TILEWRIGHT_OWNS_NUMPY_API
#define NO_IMPORT_ARRAY
#endif
#include <numpy/arrayobject.h>

#if NPY_ABI_VERSION < 0x02000000
#error "Tilewright needs NumPy 2 to build (the result also runs with NumPy 1): pip install --upgrade numpy"
#endif
