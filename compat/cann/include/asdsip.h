// CANN's signal processing library, of which Tilewright has the FFT.
#pragma once

#include <complex>  // Programs use it without including it.

#include "fft_api.h"
