#include "backends/cpu/strategies.h"

#include <algorithm>

#include "backends/cpu/arena.h"
#include "backends/cpu/attention/worker.h"
#include "backends/cpu/parallel.h"

namespace tilewright::cpu {
namespace {

/// The bytes that could be moved in cache while the problem runs: those of K and V for each panel, and about one
/// for every four multiply-adds.
int64_t cost_in_bytes(const AttentionDesign& design) {
  const AttentionProblem& problem = design.problem;
  const int64_t bytes_per_number = design.number_bytes * (1 + design.tiling.panel_rows() / 8);
  const double per_panel = static_cast<double>(problem.keys + design.tiling.panel_rows()) *
                           static_cast<double>(problem.key_width + problem.value_width + 16) *
                           static_cast<double>(bytes_per_number);
  return static_cast<int64_t>(std::min(per_panel * static_cast<double>(design.tiling.panels()), double{kMaxBytes}));
}

/// How many tasks a worker takes at least. Interleaved heads gain only if one worker has several at a time: on
/// Zen 5, up to a seventh.
int64_t bundle_of(const AttentionDesign& design, int workers) {
  const int64_t share = ceil_div(design.tiling.tasks(), int64_t{workers});
  return design.tiling.interleaves() ? ceil_div(share, ceil_div(share, design.slots)) : 1;
}

template <ScoreLanes lanes>
class OnlineSoftmax final : public Kernel {
 public:
  OnlineSoftmax(const AttentionProblem& problem, const Target& target)
      : design_(problem, target, lanes),
        workers_(plan_workers(target, design_.tiling.tasks(), cost_in_bytes(design_))),
        bundle_(bundle_of(design_, workers_)),
        partial_bytes_(design_.tiling.parts() > 1 ? design_.tiling.tasks() * design_.state.bytes() : 0),
        mergers_(std::min(workers_, plan_workers(target, design_.tiling.panels(), 2 * partial_bytes_))) {}

  void run(const Launch& launch) const override {
    const auto worker_at = [&](int index) {
      return AttentionWorker(design_, launch, launch.workspace + partial_bytes_ + index * design_.scratch.bytes,
                             launch.workspace);
    };
    const int64_t tasks = design_.tiling.tasks();
    parallel_for(launch, workers_, ceil_div(tasks, bundle_), [&](int worker, int64_t begin, int64_t end) {
      worker_at(worker).run({begin * bundle_, std::min(end * bundle_, tasks) - begin * bundle_});
    });
    if (partial_bytes_ == 0) return;
    parallel_for(launch, mergers_, design_.tiling.panels(), [&](int worker, int64_t begin, int64_t end) {
      for (int64_t panel = begin; panel < end; ++panel) worker_at(worker).merge(panel);
    });
  }

  int64_t workspace_bytes() const override {
    return partial_bytes_ + memory_product(workers_, design_.scratch.bytes);
  }
  int threads() const override { return workers_; }

  Tiling tiling() const override {
    const AttentionTiling& cuts = design_.tiling;
    return {{"queries in a panel", {cuts.panel_rows()}}, {"panels", {cuts.panels()}},
            {"panels at a time", {design_.slots}},       {"keys in a block", {cuts.block_keys()}},
            {"parts of the keys", {cuts.parts()}},       {"threads", {workers_}}};
  }

 private:
  AttentionDesign design_;
  int workers_;
  int64_t bundle_;
  int64_t partial_bytes_;
  int mergers_;
};

Verdict consider_key_lanes(const AttentionProblem& problem, const Target& target) {
  const int64_t lanes = target.vector_bytes() / size_of(sum_dtype(problem.dtype));
  const int64_t rows = problem.queries * (problem.is_causal ? 1 : problem.group().length);
  return rows <= lanes / 2 ? Verdict::takes()
                           : Verdict::passes("enough queries share their keys to fill the lanes");
}

constexpr auto kStrategies = std::to_array<Strategy<AttentionProblem>>({
    {"key_lanes", consider_key_lanes, build_as<OnlineSoftmax<ScoreLanes::keys>, AttentionProblem>},
    {"query_lanes", takes_anything<AttentionProblem>,
     build_as<OnlineSoftmax<ScoreLanes::queries>, AttentionProblem>},
});

}  // namespace

template <>
Strategies<AttentionProblem> strategies() {
  return kStrategies;
}

}  // namespace tilewright::cpu
