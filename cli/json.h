// What --json prints. Scripts depend on these keys: add to them, but never rename or remove one.
#pragma once

#include <string>

#include "tilewright/catalog.h"

namespace tilewright::cli {

std::string plan_as_json(const Operator& op, const Plan& plan);
std::string info_as_json();

}  // namespace tilewright::cli
