// The methods of finding winners: what each needs, and what it costs.
#pragma once

#include "backends/cpu/pool/boxes.h"
#include "backends/cpu/pool/max/kernels.h"
#include "plan/strategy.h"

namespace tilewright::cpu {

/// In the order of their passes.
inline constexpr std::array kLaterAxes{kHeight, kDepth};

inline bool is_pooled(const WindowAxis& axis) { return axis.kernel > 1 || axis.stride > 1; }

/// Which of FindKernels' first passes is used. All find the same winners.
enum class Method : std::uint8_t { channels, rows, scan };

/// A method applied to a problem, before the size of its boxes is known.
class Search {
 public:
  /// Where each buffer starts in a worker's scratch memory. The first is for the gathered input.
  struct Scratch {
    int64_t staging;
    std::array<int64_t, 2> keys;  ///< Passes write to these by turns.
    std::array<int64_t, 2> indices;
    int64_t bytes;
  };

  /// `result` has the strides of the tensor that the winners are for.
  Search(const Pooling& pooling, const PoolIndex& x, const PoolIndex& result, bool indexed, Method method,
         const Target& target);

  Search with(Method method, const Target& target) const {
    return {pooling_, x_, result_, indexed_, method, target};
  }

  /// Why the method cannot find these windows' winners; empty if it can.
  std::string_view obstacle() const;
  /// A rough count of cycles, to choose a method and a number of threads.
  double cost() const;
  /// The bytes that could be moved in that time.
  int64_t cost_in_bytes() const { return static_cast<int64_t>(std::min(16 * cost(), 0x1p60)); }

  const Pooling& pooling() const { return pooling_; }
  Method method() const { return method_; }
  /// Of the winners.
  Order order() const { return order_; }
  Order memory_order() const { return order_of(x_); }
  const FindKernels& kernels() const { return kernels_; }
  int64_t index_bytes() const { return method_ == Method::scan ? 8 : indexed_ ? kernels_.key_bytes : 0; }
  bool is_indexed() const { return indexed_; }
  int64_t lanes() const { return lanes_; }
  /// Whether the depth and the height are left to later passes, which make large windows cost the sum of their
  /// sides.
  bool is_separable() const { return separable_; }

  /// For boxes of up to that many windows.
  BoxedTensor input(const PoolIndex& windows) const;
  bool gathers(const PoolIndex& windows) const;
  int64_t margin() const;
  int64_t staged_rows(const PoolIndex& windows) const;
  Scratch scratch(const PoolIndex& windows) const;

 private:
  /// Whether the channels kernel takes a row of windows as one run of lanes.
  bool joins_windows() const {
    return !indexed_ && pooling_.axes[kWidth].stride == 1 &&
           x_[kWidth] == pooling_.axes[kChannel].length * size_of(pooling_.dtype);
  }
  double cost_of_channels(bool separable) const;

  Pooling pooling_;
  PoolIndex x_;
  PoolIndex result_;
  Method method_;
  Order order_;
  bool indexed_;
  bool separable_ = false;
  FindKernels kernels_;
  int64_t lanes_;
  int64_t staging_bytes_;
};

using MostWindows = PoolIndex (*)(const Search&, const Target&);

/// Takes the problem if the search is possible in boxes of `most_windows`, and no later method is cheaper.
Verdict consider_search(const Search& search, const Target& target, MostWindows most_windows);

}  // namespace tilewright::cpu
