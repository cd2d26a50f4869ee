// The data of a program's constants. A folded one is computed only if it is asked for and is not in the store, and
// the tensors on the way to it are freed at once. So a weight that is scaled and packed is held only in its packed
// form.
#pragma once

#include "graph/program.h"
#include "graph/store.h"

namespace tilewright::graph {

class Constants {
 public:
  Constants(const State& graph, const Program& program, Executor* executor);

  /// Of a storage that is given or folded.
  std::shared_ptr<const std::byte> data_of(std::size_t storage) const;
  /// The step's weight as PlanState::launch takes it. Null if the step should read the weight itself.
  DeviceBytes packed_weight_of(const Step& step);

  /// A plan must keep these for other plans to find what it holds.
  std::vector<std::shared_ptr<Derived>> take_entries() && { return std::move(entries_); }

 private:
  /// Null for a folded storage that nobody holds.
  std::shared_ptr<const std::byte> data_at_hand(std::size_t storage) const;
  void run(const Step& step, std::vector<std::shared_ptr<const std::byte>>& held) const;

  const State& graph_;
  const Program& program_;
  Executor* executor_;
  std::vector<std::uint64_t> serials_;             ///< Of each storage's contents.
  std::vector<std::shared_ptr<Derived>> entries_;  ///< One for each storage, null unless it is folded; then others.
};

}  // namespace tilewright::graph
