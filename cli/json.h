// What --json prints. Scripts depend on these keys: add to them, but never rename or remove one.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "tilewright/catalog.h"

namespace tilewright::cli {

std::string plan_as_json(const Operator& op, std::span<const std::string_view> input_names, const Plan& plan);
std::string info_as_json();

/// The names of those that it has.
std::vector<std::string_view> extensions_of(const Target& target);

}  // namespace tilewright::cli
