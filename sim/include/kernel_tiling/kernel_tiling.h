// Kernels include it for the tilings of the matrix library, which the simulator does not have.
#pragma once

#include <cstdint>
