// The online softmax, as one thread runs it. Each query keeps a shift, the total of its weights exp(score - shift),
// and the sum of the values times those weights. A block of keys adds to both sums, after rescaling them if the
// shift must rise. The result is their quotient.
#pragma once

#include <span>

#include "backends/cpu/attention/design.h"

namespace tilewright::cpu {

class AttentionWorker {
 public:
  /// `partial_states` has room for a state from each task, if the keys are split into parts.
  AttentionWorker(const AttentionDesign& design, const Launch& launch, std::byte* scratch,
                  std::byte* partial_states)
      : design_(design),
        problem_(design.problem),
        launch_(launch),
        scratch_(scratch),
        partial_states_(partial_states) {}

  /// Writes the tasks' results, or their partial states if the keys are split.
  void run(Range tasks) const;
  /// Merges a panel's partial states in their order, and writes its results.
  void merge(int64_t panel) const;

 private:
  /// How a pass over the keys works. A careful one has a single query, and keys in the lanes. It leaves hidden keys
  /// out of the weighted sum, where the others give them a weight of zero, and neither its sums nor a score
  /// within range can overflow on the way.
  enum class Pass : std::uint8_t { query_lanes, key_lanes, careful };

  /// A panel on its way through the keys.
  struct Slot {
    QueryPanel panel;
    PackedQueries queries;  ///< Multiplied by the scale, unless they are pairs. With keys in the lanes, plain rows.
    std::byte* state = nullptr;
    std::byte* settled = nullptr;
    int64_t blocks = 0;  ///< Those that it has not skipped. Until there is one, its values are undefined.
  };

  /// The keys of a block that a panel sees, and what the mask adds to their scores.
  struct Visible {
    Range keys;
    ConstRows bias;
  };

  Slot slot_at(int64_t index, const QueryPanel& panel) const;
  void attend(Pass pass, std::span<Slot> slots, Range keys) const;
  void start(Pass pass, Slot& slot) const;
  void pack_transposed_queries(Slot& slot) const;
  void scale_queries(std::byte* queries, int64_t bytes) const;
  void conclude(Slot& slot) const;
  void pack_rows(AttentionProblem::Operand operand, PackKernels::Pack pack, const QueryPanel& panel, Range columns,
                 Rows to) const;
  KeyRows fetch(Pass pass, AttentionProblem::Operand operand, const QueryPanel& panel, Range keys) const;
  Visible visible_keys(Pass pass, const QueryPanel& panel, Range keys) const;
  void add_block(Pass pass, Slot& slot, const Visible& visible, KeyRows k, KeyRows v) const;
  void redo_overflowed_scores(const QueryPanel& query, Range keys, const ScoreBlock& block) const;
  void weigh_carefully(const ScoreBlock& block, KeyRows v, const Accumulators& sums) const;
  void write_results(const QueryPanel& panel, std::byte* state, int64_t free_slot) const;
  bool write_rows(const QueryPanel& panel, const Accumulators& sums) const;
  double number_at(const std::byte* list, int64_t index) const;

  const AttentionDesign& design_;
  const AttentionProblem& problem_;
  const Launch& launch_;
  std::byte* scratch_;
  std::byte* partial_states_;
};

}  // namespace tilewright::cpu
