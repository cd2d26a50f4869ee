// Every *kernels.cpp is compiled once per instruction set, and fills a table of function pointers. Planning code is
// compiled once, and picks a table here.
#pragma once

#include <algorithm>
#include <array>

#include "backends/cpu/host.h"

namespace tilewright::cpu {

/// Narrowest first.
inline constexpr std::array kCompiledInstructionSets{TILEWRIGHT_COMPILED_INSTRUCTION_SETS};

template <class Table, std::size_t index = kCompiledInstructionSets.size() - 1>
const Table& compiled_table(InstructionSet isa) {
  if constexpr (index > 0) {
    if (isa != kCompiledInstructionSets[index]) return compiled_table<Table, index - 1>(isa);
  }
  return Table::template compiled<kCompiledInstructionSets[index]>();
}

/// `Table` declares `template <InstructionSet> static const Table& compiled()`, which its kernel file defines.
/// Planning calls the table's functions, so an instruction set that cannot run here gets the narrowest one's: such
/// a plan explains itself but never runs.
template <class Table>
const Table& kernels_for(const Target& target) {
  const std::span<const InstructionSet> usable = usable_instruction_sets();
  return compiled_table<Table>(std::ranges::count(usable, target.isa) > 0 ? target.isa
                                                                          : kCompiledInstructionSets[0]);
}

}  // namespace tilewright::cpu
