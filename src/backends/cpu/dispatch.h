// Every *kernels.cpp is compiled once per instruction set, and fills a table of function pointers. Planning code is
// compiled once, and picks a table here.
#pragma once

#include <array>

#include "tilewright/target.h"

namespace tilewright::cpu {

/// Narrowest first.
inline constexpr std::array kCompiledInstructionSets{TILEWRIGHT_COMPILED_INSTRUCTION_SETS};

/// `Table` declares `template <InstructionSet> static const Table& compiled()`, which its kernel file defines.
/// An instruction set that was not compiled gets another's table: such a plan explains itself but never runs.
template <class Table, std::size_t index = kCompiledInstructionSets.size() - 1>
const Table& kernels_for(const Target& target) {
  if constexpr (index > 0) {
    if (target.isa != kCompiledInstructionSets[index]) return kernels_for<Table, index - 1>(target);
  }
  return Table::template compiled<kCompiledInstructionSets[index]>();
}

}  // namespace tilewright::cpu
