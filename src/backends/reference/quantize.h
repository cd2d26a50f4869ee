#pragma once

#include <cstddef>
#include <cstdint>

#include "tilewright/quantize.h"

namespace tilewright::reference {

/// For an Output that has been checked.
void write_back(const Output& output, std::int64_t channel, std::int32_t sum, std::byte* element);

}  // namespace tilewright::reference
