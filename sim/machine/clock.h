// Vector clocks. Every instruction of a launch has a number, rising in the order in which they are simulated.
#pragma once

#include <array>
#include <map>
#include <memory>

#include "machine/chip.h"

namespace tilewright::sim {

/// After the pipes' slots: how far a core's program had got. Any later call knows that without a flag.
inline constexpr int kProgram = kPipes;

/// What is known to have finished: for each pipe of each core, its instructions up to some number.
struct Clock {
  using Slots = std::array<uint64_t, kPipes + 1>;

  Slots own{};
  /// By core. It changes only when cores synchronise, so copies share it.
  std::shared_ptr<const std::map<int64_t, Slots>> others{};
  double cycle = 0;  ///< When all that had finished, by the cost model.

  /// Of the same core.
  void join(const Clock& other);
  /// This clock of the core `from`, as the core `to` would hold it.
  Clock sent(int64_t from, int64_t to) const;
  uint64_t of_other(int64_t core, int slot) const;
};

/// A flag in flight: one pipe fires it, and another takes on its clock.
struct Signal {
  bool fired = false;
  Clock clock{};
};
using SharedSignal = std::shared_ptr<Signal>;

}  // namespace tilewright::sim
