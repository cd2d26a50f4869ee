#pragma once

#include <vector>

#include "tilewright/catalog.h"

namespace tilewright::families {

/// The operators of each file in src/api/operators.
std::vector<std::vector<Operator>> all();

}  // namespace tilewright::families
