// Many vector kernels include it without using it. The Matmul object is not simulated.
#pragma once

#include "kernel_operator.h"
