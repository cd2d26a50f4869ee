#pragma once

#include "machine/instruction.h"

namespace tilewright::sim {

/// Enters an instruction's accesses in the shadow, and reports the earlier ones that nothing orders before them.
void record_accesses(Instruction& instruction, const Port& port, Access access, const std::vector<Span>& spans);

}  // namespace tilewright::sim
