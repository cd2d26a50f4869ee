// How attention is cut up. A panel is the queries that go through the keys together, and it meets them a block at a
// time. Where there are too few panels to occupy many cores, the keys are split into parts too. A task is one panel
// with one part. No cut depends on the number of cores, so no bit does.
#pragma once

#include "ops/attention.h"
#include "plan/kernel.h"

namespace tilewright::cpu {

/// What the lanes of a vector of scores hold.
enum class ScoreLanes : bool { keys, queries };

/// Consecutive queries of one head, or all the queries of several heads of one group.
struct QueryPanel {
  AttentionProblem::PerOperand origin{};  ///< Of its first query, and of the first key.
  int64_t heads = 1;
  Range queries;

  /// They are numbered head by head.
  int64_t rows() const { return heads * queries.count; }
};

class AttentionTiling {
 public:
  /// No panel has more rows.
  static constexpr int64_t kMostRows = 64;

  AttentionTiling(const AttentionProblem& problem, const Target& target, ScoreLanes lanes);

  ScoreLanes lanes() const { return lanes_; }
  /// The most rows in a panel. It is whole vectors if the lanes hold queries.
  int64_t panel_rows() const { return panel_rows_; }
  int64_t block_keys() const { return block_keys_; }
  int64_t parts() const { return parts_; }

  /// The panels of one group, which read the same keys and values.
  int64_t group_panels() const { return head_cuts_ * query_cuts_; }
  int64_t panels() const { return groups_ * group_panels(); }
  /// The consecutive panels that gain by going through the keys together: a group's, or all of them if the groups'
  /// keys lie side by side.
  int64_t team_panels() const { return interleaves_ ? panels() : group_panels(); }
  bool interleaves() const { return interleaves_; }
  QueryPanel panel(const AttentionProblem& problem, int64_t number) const;
  Range keys_of_part(int64_t part) const;

  // Tasks are in the order of teams, then parts, and then panels, so that neighbours share their keys.
  int64_t tasks() const { return panels() * parts_; }
  int64_t panel_of(int64_t task) const {
    return task / team_panels() / parts_ * team_panels() + task % team_panels();
  }
  int64_t part_of(int64_t task) const { return task / team_panels() % parts_; }
  int64_t task_of(int64_t panel, int64_t part) const {
    return (panel / team_panels() * parts_ + part) * team_panels() + panel % team_panels();
  }

 private:
  ScoreLanes lanes_;
  int64_t keys_;
  int64_t groups_;
  bool interleaves_;
  int64_t query_unit_;  ///< A head's queries are cut at multiples of this.
  int64_t query_cuts_ = 1;
  int64_t head_cuts_ = 1;
  int64_t panel_rows_ = 1;
  int64_t block_keys_ = 1;
  int64_t parts_ = 1;
};

}  // namespace tilewright::cpu
