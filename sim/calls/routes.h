// What the chip has: routes between memories, and types.
#pragma once

#include "machine/instruction.h"
#include "machine/numbers.h"

namespace tilewright::sim {

struct Path {
  Unit unit;
  pipe_t pipe;
};

/// Nothing, and reported, if the chip has no such route.
std::optional<Path> path_between(Core& core, const Site& site, const Place& dst, const Place& src);

/// These report a mismatch, and return whether all is well.
bool check_type(Core& core, const Site& site, Element element, Types allowed);
bool check_memory(Core& core, const Site& site, const char* role, const Place& place, Hardware memory);

inline std::optional<Atomic> atomic_of(const Core& core) {
  return core.modes.atomic ? std::optional(core.modes.atomic->first) : std::nullopt;
}

}  // namespace tilewright::sim
