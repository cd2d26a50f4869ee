// What this machine is.
#pragma once

#include <span>

#include "tilewright/target.h"

namespace tilewright::cpu {

/// Those that were compiled in, that the CPU has, and that TILEWRIGHT_MAX_ISA allows; narrowest first.
std::span<const InstructionSet> usable_instruction_sets();

/// The widest of them, the probed caches, and one core.
const Target& probed_target();

/// Whether this machine has all the instructions that plans for the target may use.
bool can_run(const Target& target);

/// TILEWRIGHT_NUM_THREADS, or else what CPU affinity and the cgroup quota allow.
int default_thread_count();

}  // namespace tilewright::cpu
