#include "backends/cpu/pool/max/sliding.h"

#include <cstring>
#include <limits>

#include "backends/cpu/dispatch.h"
#include "backends/cpu/parallel.h"
#include "backends/cpu/pool/max/box_sizes.h"
#include "backends/cpu/pool/max/sliding_finder.h"
#include "backends/cpu/pool/max/summer.h"
#include "core/dtype_kinds.h"
#include "core/scalar.h"

namespace tilewright::cpu {
namespace {

struct Cut {
  PoolIndex task;     ///< The windows of one of max_pool's tasks, or the cells of one of the gradient's.
  PoolIndex windows;  ///< Those that are found at once.
  double cycles;      ///< Of one plane.
  int workers = 1;
};

double boxes_in(const PoolIndex& lengths, const PoolIndex& box) {
  double boxes = 1;
  for (const PoolAxis axis : {kDepth, kHeight, kWidth})
    boxes *= static_cast<double>(ceil_div(lengths[axis], box[axis]));
  return boxes;
}

double planes_of(const Pooling& pooling) {
  return static_cast<double>(pooling.axes[kImage].length * pooling.axes[kChannel].length);
}

Cut cut_within(const MaxPoolProblem& problem, int64_t bytes) {
  const PoolIndex all = each_axis(problem, &WindowAxis::windows);
  const PoolIndex box = SlidingFinder::fitting(problem, all, bytes);
  return {box, box, SlidingFinder::cost(problem, all, box)};
}

/// Half the memory is for the sums of a chunk, and half for finding the windows over it, a piece at a time.
Cut cut_within(const MaxPoolGradProblem& problem, int64_t bytes) {
  // The summer counts a chunk's cells in 32 bits.
  constexpr int64_t kMostCells = int64_t{1} << 30;
  const int64_t size = size_of(problem.dtype);
  // Without adjacent columns, a chunk of dx and a piece of grad go through a buffer, which may need twice this.
  const bool is_buffered = problem.dx[kWidth] != size || problem.grad[kWidth] != size;
  const int64_t half = bytes / (is_buffered ? 3 : 2);
  PoolIndex lengths = each_axis(problem, &WindowAxis::length);
  lengths[kImage] = lengths[kChannel] = 1;
  const PoolIndex chunk = leading_box(lengths, std::min(half / sum_bytes(problem), kMostCells));
  const PoolIndex over = most_windows_over(problem, chunk);
  const PoolIndex piece = SlidingFinder::fitting(problem, over, half);
  return {chunk, piece, boxes_in(lengths, chunk) * SlidingFinder::cost(problem, over, piece)};
}

PoolIndex tasks_of(const MaxPoolProblem& problem) { return each_axis(problem, &WindowAxis::windows); }
PoolIndex tasks_of(const MaxPoolGradProblem& problem) { return each_axis(problem, &WindowAxis::length); }

/// Smaller boxes repeat more of their neighbours' work, so fewer workers with more memory each may finish sooner.
/// The cut changes no bit, and so may count the cores.
template <class Problem>
Cut choose_cut(const Problem& problem, const Target& target) {
  // More memory is taken only if it saves this much of the time.
  constexpr double kWorthwhile = 0.8;
  const int64_t budget = workspace_budget(problem);
  Cut best{};
  double least = std::numeric_limits<double>::infinity();
  for (int64_t bytes = ordinary_scratch(target);; bytes = budget / std::max<int64_t>(budget / bytes / 2, 1)) {
    Cut cut = cut_within(problem, bytes);
    const double cycles = planes_of(problem) * cut.cycles;
    const double tasks = planes_of(problem) * boxes_in(tasks_of(problem), cut.task);
    cut.workers = plan_workers(target, static_cast<int64_t>(std::min(tasks, 0x1p60)),
                               static_cast<int64_t>(std::min(16 * cycles, 0x1p60)));
    cut.workers = affordable_workers(problem, cut.workers, bytes, target);
    if (const double time = cycles / cut.workers; time < kWorthwhile * least) {
      least = time;
      best = cut;
    }
    if (bytes >= budget) return best;
  }
}

class SlidingMaxPool final : public Kernel {
 public:
  SlidingMaxPool(const MaxPoolProblem& problem, const Cut& cut)
      : problem_(problem),
        cut_(cut),
        finder_(problem, problem.x, cut.windows),
        grid_(tasks_of(problem), cut.task, Order::planar),
        lowest_(lowest_of(problem.dtype)) {
    lowest_.resize(size_of(problem.dtype));
  }

  void run(const Launch& launch) const override {
    parallel_for(launch, cut_.workers, grid_.boxes(), [&](int worker, int64_t begin, int64_t end) {
      grid_.for_each(begin, end, [&](const Box& windows) {
        write(launch, windows,
              finder_.find(launch.input(0), windows, launch.workspace + worker * finder_.scratch_bytes()));
      });
    });
  }

  int64_t workspace_bytes() const override { return cut_.workers * finder_.scratch_bytes(); }

  int threads() const override { return cut_.workers; }

  Tiling tiling() const override {
    return {figure("windows per tile", cut_.task), {"tiles", {grid_.boxes()}}, {"threads", {cut_.workers}}};
  }

 private:
  /// The value of a window that has no tap inside the input.
  static Scalar::Bytes lowest_of(DType dtype) {
    if (is_float(dtype)) return to_element("", "", -std::numeric_limits<double>::infinity(), {dtype, {}});
    const int64_t lowest =
        is_signed_integer(dtype) ? std::numeric_limits<int64_t>::min() >> (64 - 8 * size_of(dtype)) : 0;
    return to_element("", "", lowest, {dtype, {}});
  }

  void write(const Launch& launch, const Box& windows, const BoxView& winners) const {
    const PoolIndex lengths = each_axis(problem_, &WindowAxis::length);
    const PoolIndex plane{windows[kImage].first, windows[kChannel].first};
    const IndexSteps steps = problem_.steps;
    const int64_t size = size_of(problem_.dtype);
    int64_t winner = -1;
    const std::byte* value = lowest_.data();
    for_each_run(extent_of(windows), Order::planar, 1, [&](PoolIndex at, int64_t count) {
      for (; at[kWidth] < count; ++at[kWidth]) {
        // Neighbouring windows mostly have one winner, whose address takes divisions to find.
        if (const int64_t found = *reinterpret_cast<const int64_t*>(winners.corner + dot(at, winners.strides));
            found != winner) {
          winner = found;
          value = winner < 0 ? lowest_.data()
                             : launch.input(0) + dot(plane, problem_.x) + dot(unravel(winner, lengths), problem_.x);
        }
        std::memcpy(launch.output(0) + offset_of(windows, problem_.y) + dot(at, problem_.y), value, size);
        if (!problem_.index_dtype) continue;
        std::byte* const to = launch.output(1) + offset_of(windows, problem_.indices) + dot(at, problem_.indices);
        const int64_t index = winner < 0 ? -1 : dot(plane, {steps.image, steps.channel}) + winner * steps.cell;
        if (*problem_.index_dtype == DType::i64) {
          *reinterpret_cast<int64_t*>(to) = index;
        } else {
          *reinterpret_cast<std::int32_t*>(to) = static_cast<std::int32_t>(index);
        }
      }
    });
  }

  MaxPoolProblem problem_;
  Cut cut_;
  SlidingFinder finder_;
  BoxGrid grid_;
  Scalar::Bytes lowest_;
};

/// A task is a large chunk of the input's gradient. The windows over it come in pieces, in their order.
class SlidingMaxPoolGrad final : public Kernel {
 public:
  SlidingMaxPoolGrad(const MaxPoolGradProblem& problem, const Cut& cut, const Target& target)
      : copy_kernels_(kernels_for<CopyKernels>(target)),
        cut_(cut),
        finder_(problem, problem.x, cut.windows),
        summer_(problem, problem.grad, problem.dx, {SlidingFinder::kIndexBytes, {}, false, cut.windows}, cut.task,
                Order::planar, should_stream(target, touched_bytes(problem)), target),
        grid_(tasks_of(problem), cut.task, Order::planar) {}

  void run(const Launch& launch) const override {
    parallel_for(launch, cut_.workers, grid_.boxes(), [&](int worker, int64_t begin, int64_t end) {
      std::byte* const scratch = launch.workspace + worker * worker_bytes();
      const auto find = [&](const Box& windows) { return finder_.find(launch.input(0), windows, scratch); };
      BufferedWriter writer(copy_kernels_, summer_.streams());
      grid_.for_each(begin, end, [&](const Box& cells) {
        summer_.write(launch.input(1), std::cref(find), launch.output(0), cells, scratch + finder_.scratch_bytes(),
                      writer);
      });
    });
  }

  int64_t workspace_bytes() const override { return cut_.workers * worker_bytes(); }

  int threads() const override { return cut_.workers; }

  Tiling tiling() const override {
    return {figure("chunk", cut_.task),
            figure("windows at once", cut_.windows),
            {"chunks", {grid_.boxes()}},
            {"threads", {cut_.workers}}};
  }

 private:
  int64_t worker_bytes() const { return finder_.scratch_bytes() + summer_.scratch_bytes(); }

  const CopyKernels& copy_kernels_;
  Cut cut_;
  SlidingFinder finder_;
  Summer summer_;
  BoxGrid grid_;
};

template <class Problem>
Verdict consider_against(const Search& scan, const Problem& problem, const Target& target) {
  // Both costs are rough, and a scan's vectors are the safer choice.
  constexpr double kMargin = 2;
  const Cut cut = cut_within(problem, std::max(workspace_budget(problem), ordinary_scratch(target)));
  return kMargin * planes_of(problem) * cut.cycles < scan.cost() ? Verdict::takes()
                                                                 : Verdict::passes("the windows overlap little");
}

}  // namespace

Verdict consider_sliding(const MaxPoolProblem& problem, const Target& target) {
  return consider_against({problem, problem.x, problem.y, problem.index_dtype.has_value(), Method::scan, target},
                          problem, target);
}

Verdict consider_sliding(const MaxPoolGradProblem& problem, const Target& target) {
  const Search scan(problem, problem.x, problem.dx, true, Method::scan, target);
  const PoolIndex windows =
      most_windows_over(problem, choose_gradient_boxes(scan, sum_bytes(problem), target).tile);
  return is_affordable(problem, scan.scratch(windows).bytes, target) ? consider_against(scan, problem, target)
                                                                     : Verdict::takes();
}

std::unique_ptr<Kernel> build_sliding(const MaxPoolProblem& problem, const Target& target) {
  return std::make_unique<SlidingMaxPool>(problem, choose_cut(problem, target));
}

std::unique_ptr<Kernel> build_sliding(const MaxPoolGradProblem& problem, const Target& target) {
  return std::make_unique<SlidingMaxPoolGrad>(problem, choose_cut(problem, target), target);
}

}  // namespace tilewright::cpu
