#include "ops/pool.h"

#include <utility>

#include "backends/cuda/describe.h"
#include "backends/cuda/params/max_pool.h"
#include "backends/cuda/strategies.h"
#include "core/dtype_kinds.h"

namespace tilewright::cuda {
namespace {

enum class Way : std::uint8_t { warps, packs, threads, wide };
constexpr std::array<std::string_view, 4> kWayNames{"warps", "packs", "threads", "wide"};

/// Positions below this can be added to each other in 32 bits.
constexpr int64_t kNarrowPosition = int64_t{1} << 29;

/// One launch: over the windows to find their winners, or over the cells to gather a gradient.
struct Pass {
  Pooling pooling;
  bool gathers;
  PoolIndex cells;
  std::optional<PoolIndex> windows;
  PoolIndex indices;

  int64_t count(std::size_t axis) const { return gathers ? pooling.axes[axis].length : pooling.axes[axis].windows; }
  int64_t pack() const { return kPackBytes / size_of(pooling.dtype); }

  bool is_channels_last() const {
    for (const std::size_t axis : {kWidth, kHeight, kDepth}) {
      if (pooling.axes[axis].length > 1)
        return count(kChannel) > 1 && std::abs(cells[kChannel]) < std::abs(cells[axis]);
    }
    return true;
  }

  bool is_narrow() const {
    const auto fits = [&](const PoolIndex& strides, int64_t WindowAxis::* length) {
      int64_t span = 0;
      int64_t items = 1;
      for (std::size_t axis = 0; axis < kPoolAxes; ++axis) {
        span += capped_product({std::abs(strides[axis]), pooling.axes[axis].*length - 1});
        items = capped_product({items, pooling.axes[axis].*length});
      }
      return std::max(span, items) <= INT32_MAX - kWarp;
    };
    const auto is_short = [](const WindowAxis& axis) {
      return std::max({axis.length, axis.before, axis.dilation, axis.span(),
                       capped_product({axis.windows, axis.stride})}) < kNarrowPosition;
    };
    return std::ranges::all_of(pooling.axes, is_short) && fits(cells, &WindowAxis::length) &&
           fits(windows.value_or(PoolIndex{}), &WindowAxis::windows) && fits(indices, &WindowAxis::windows);
  }

  bool has_adjacent_channels() const {
    const int64_t bytes = size_of(pooling.dtype);
    return count(kChannel) % pack() == 0 && cells[kChannel] == bytes &&
           (!windows || (*windows)[kChannel] == bytes) &&
           (!pooling.index_dtype || indices[kChannel] == size_of(*pooling.index_dtype));
  }

  Verdict consider(Way way) const {
    if (way == Way::wide) return Verdict::takes();
    if (!is_float(pooling.dtype)) return Verdict::cannot("it takes only floats");
    if (!is_narrow()) return Verdict::cannot("its offsets have 32 bits");
    if (way == Way::packs && !has_adjacent_channels())
      return Verdict::cannot("the channels are not whole packs of adjacent elements");
    if (way != Way::warps) return Verdict::takes();
    if (gathers) return Verdict::cannot("it only finds winners");
    if (pooling.axes[kDepth].most_taps() * pooling.axes[kHeight].most_taps() * pooling.axes[kWidth].most_taps() <
        kWarp)
      return Verdict::passes("a window has fewer taps than a warp has threads");
    return is_channels_last() ? Verdict::passes("threads on neighbouring channels read neighbouring memory")
                              : Verdict::takes();
  }

  Way best_way() const {
    for (const Way way : {Way::warps, Way::packs, Way::threads}) {
      if (consider(way).reason.empty()) return way;
    }
    return Way::wide;
  }
};

class PoolLaunch {
 public:
  PoolLaunch(Program& program, const Pass& pass, Way way)
      : pack_(way == Way::packs ? pass.pack() : 1), threads_per_item_(way == Way::warps ? kWarp : 1) {
    const Pooling& pooling = pass.pooling;
    const std::string name = (pass.gathers ? "grad_" : "") + std::string(kWayNames[static_cast<std::size_t>(way)]);
    function_ = program.function("max_pool", name + "_" + suffix_of(pooling.dtype));
    p_.is_channels_last = pass.is_channels_last();
    p_.index_number = pooling.index_dtype ? number_of(*pooling.index_dtype) : Number::none;
    p_.image_step = pooling.steps.image;
    p_.channel_step = pooling.steps.channel;
    p_.cell_step = pooling.steps.cell;
    p_.items = 1;
    for (std::size_t i = 0; i < kPoolAxes; ++i) {
      p_.cells.strides[i] = pass.cells[i];
      p_.windows.strides[i] = pass.windows ? (*pass.windows)[i] : 0;
      p_.indices.strides[i] = pass.indices[i];
      if (i != kChannel) strides_ |= p_.cells.strides[i] | p_.windows.strides[i] | p_.indices.strides[i];
      if (i < kDepth) continue;
      const WindowAxis& axis = pooling.axes[i];
      p_.axes[i - kDepth] = {axis.length,   axis.windows, axis.kernel,
                             axis.dilation, axis.before,  divisor_of(axis.stride)};
      p_.counts[i] = divisor_of(pass.count(i));
      p_.items *= pass.count(i);
    }
    program.note(name + ": channels of a thread", {pack_});
  }

  /// For that many planes, from these addresses on.
  void operator()(const Run& run, int64_t images, int64_t channels, const char* cells, const char* windows,
                  const char* indices) const {
    PoolParams p = p_;
    p.counts[kChannel] = divisor_of(channels / pack_);
    p.items *= images * (channels / pack_);
    p.cells.data = const_cast<char*>(cells);
    p.windows.data = const_cast<char*>(windows);
    p.indices.data = const_cast<char*>(indices);
    p.is_aligned = (strides_ | bits_of(cells) | bits_of(windows) | bits_of(indices)) % kPackBytes == 0;
    function_(run, p, blocks_for(p.items * threads_per_item_));
  }

 private:
  int64_t pack_;
  int64_t threads_per_item_;
  int64_t strides_ = 0;
  Function function_;
  PoolParams p_{};
};

Pass pass_of(const MaxPoolProblem& problem) { return {problem, false, problem.x, problem.y, problem.indices}; }
Pass pass_of(const ArgmaxGradProblem& problem) {
  return {problem, true, problem.dx, problem.grad, problem.indices};
}

/// Its indices are the winners of some planes, in the workspace. If L2 holds them, they cost no traffic.
Pass pass_of(const MaxPoolGradProblem& problem, int64_t l2_bytes) {
  Pass pass{problem, true, problem.dx, problem.grad, {}};
  Pooling& some = pass.pooling;
  some.steps = {};
  some.index_dtype = problem.plane_cells() <= INT32_MAX ? DType::i32 : DType::i64;
  const bool is_channels_last = pass.is_channels_last();
  const int64_t plane_bytes = capped_product({size_of(*some.index_dtype), some.axes[kDepth].windows,
                                              some.axes[kHeight].windows, some.axes[kWidth].windows});
  const int64_t planes = std::max<int64_t>(l2_bytes / 2 / plane_bytes, 1);
  const auto shorten = [&](std::size_t axis, int64_t most) {
    some.axes[axis].length = some.axes[axis].windows = std::min(some.axes[axis].length, most);
  };
  shorten(kImage, std::max<int64_t>(planes / problem.axes[kChannel].length, 1));
  shorten(kChannel,
          round_up(planes, is_channels_last || problem.dx[kChannel] == size_of(problem.dtype) ? kWarp : 1));
  int64_t bytes = size_of(*some.index_dtype);
  for (const std::size_t axis : is_channels_last ? std::array{kChannel, kWidth, kHeight, kDepth, kImage}
                                                 : std::array{kWidth, kHeight, kDepth, kChannel, kImage})
    pass.indices[axis] = std::exchange(bytes, capped_product({bytes, some.axes[axis].windows}));
  return pass;
}

template <class Problem, Way kWay>
Verdict consider(const Problem& problem, const Target& target) {
  if constexpr (std::is_same_v<Problem, MaxPoolGradProblem>) {
    if (kWay == Way::packs && problem.axes[kChannel].length % (kPackBytes / size_of(problem.dtype)) != 0)
      return Verdict::cannot("the channels are not whole packs");
    return pass_of(problem, target.cuda->l2_bytes).consider(kWay);
  } else {
    return pass_of(problem).consider(kWay);
  }
}

void plan(const MaxPoolProblem& problem, Program& program, Way way) {
  program.add([problem, pool = PoolLaunch(program, pass_of(problem), way)](const Run& run) {
    pool(run, problem.axes[kImage].length, problem.axes[kChannel].length, run.input(0), run.output(0),
         problem.index_dtype ? run.output(1) : nullptr);
  });
}

void plan(const ArgmaxGradProblem& problem, Program& program, Way way) {
  program.add([problem, gather = PoolLaunch(program, pass_of(problem), way)](const Run& run) {
    gather(run, problem.axes[kImage].length, problem.axes[kChannel].length, run.output(0), run.input(0),
           run.input(1));
  });
}

void plan(const MaxPoolGradProblem& problem, Program& program, Way way) {
  const Pass gathering = pass_of(problem, program.l2_bytes());
  const Pass finding{gathering.pooling, false, problem.x, std::nullopt, gathering.indices};
  const int64_t images = gathering.count(kImage);
  const int64_t channels = gathering.count(kChannel);
  const int64_t winners = program.reserve(capped_product({images, gathering.indices[kImage]}));
  program.note("images and channels at a time", {images, channels});
  // The last channels may be fewer, and must be whole packs too.
  Way finding_way = finding.best_way();
  if (finding_way == Way::packs && problem.axes[kChannel].length % finding.pack() != 0) finding_way = Way::threads;
  const PoolLaunch find(program, finding, finding_way);
  const PoolLaunch gather(program, gathering, way);
  program.add([=](const Run& run) {
    for (int64_t image = 0; image < problem.axes[kImage].length; image += images) {
      for (int64_t channel = 0; channel < problem.axes[kChannel].length; channel += channels) {
        const auto offset = [&](const PoolIndex& strides) {
          return image * strides[kImage] + channel * strides[kChannel];
        };
        const int64_t some_images = std::min(images, problem.axes[kImage].length - image);
        const int64_t some_channels = std::min(channels, problem.axes[kChannel].length - channel);
        find(run, some_images, some_channels, run.input(0) + offset(problem.x), nullptr, run.workspace + winners);
        gather(run, some_images, some_channels, run.output(0) + offset(problem.dx),
               run.input(1) + offset(problem.grad), run.workspace + winners);
      }
    }
  });
}

template <class Problem, Way kWay>
void plan_as(const Problem& problem, Program& program) {
  plan(problem, program, kWay);
}

template <class Problem, Way... kWays>
constexpr std::array kList{strategy<Problem, plan_as<Problem, kWays>>(kWayNames[static_cast<std::size_t>(kWays)],
                                                                      consider<Problem, kWays>)...};

}  // namespace

template <>
Strategies<MaxPoolProblem> strategies() {
  return kList<MaxPoolProblem, Way::warps, Way::packs, Way::threads, Way::wide>;
}

template <>
Strategies<MaxPoolGradProblem> strategies() {
  return kList<MaxPoolGradProblem, Way::packs, Way::threads, Way::wide>;
}

template <>
Strategies<ArgmaxGradProblem> strategies() {
  return kList<ArgmaxGradProblem, Way::packs, Way::threads, Way::wide>;
}

}  // namespace tilewright::cuda
