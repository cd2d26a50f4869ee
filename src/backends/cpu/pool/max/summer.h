// Adding gradients to their winners: what max_pool_grad and max_pool_grad_with_argmax share.
#pragma once

#include <array>
#include <functional>
#include <optional>
#include <vector>

#include "backends/cpu/pool/boxes.h"
#include "backends/cpu/pool/max/kernels.h"

namespace tilewright::cpu {

/// The bytes of one sum: twice a wide number's if a cell can win so many windows that a plain sum would stall.
int64_t sum_bytes(const Pooling& pooling);

/// The windows that reach over any of these cells.
Box windows_over(const Pooling& pooling, const Box& cells);

/// Writes the input's gradient a chunk at a time. One thread sums a chunk, in cache and in the order of the
/// windows, so that how the tensor is cut changes no bit.
class Summer {
 public:
  struct Indices {
    int64_t bytes;
    IndexSteps steps;
    bool are_trusted;  ///< Each lies in its window.
    /// The windows whose winners can be had at once, as a leading_box. By default, all those over a chunk.
    std::optional<PoolIndex> piece{};
  };

  /// Gives the winners of some windows, with adjacent ones in the summer's order. Pass a lambda by std::cref, so
  /// that nothing is allocated.
  using IndicesOf = std::function<BoxView(const Box& windows)>;

  Summer(const Pooling& pooling, const PoolIndex& grad, const PoolIndex& dx, Indices indices,
         const PoolIndex& chunk, Order order, bool stream, const Target& target);

  int64_t scratch_bytes() const {
    return sums_bytes_ + values_bytes_ + std::max(grad_.buffer_bytes(), dx_.buffer_bytes());
  }
  bool streams() const { return dx_.streams(); }

  void write(const std::byte* grad, const IndicesOf& indices_of, std::byte* dx, const Box& cells,
             std::byte* scratch, BufferedWriter& writer) const;

 private:
  void gather(const std::byte* grad, const Box& windows, const BoxView& indices, std::byte* dx,
              const Box& cells) const;
  void scatter(Scatter run, const BoxView& grad, const Box& windows, const BoxView& indices,
               const Box& cells) const;

  Pooling pooling_;
  Indices indices_;
  PoolIndex piece_;
  bool has_one_piece_;
  Order order_;
  int64_t sum_bytes_;
  int64_t spare_sums_;
  int64_t sums_bytes_;
  int64_t values_bytes_;  ///< Unless 0, only the winners' sums are cleared and rounded.
  int64_t full_channels_;
  int64_t lanes_;
  SumKernels kernels_;
  void (*gather_)(const Gather&) = nullptr;  ///< Unless the windows are better scattered.
  BoxReader grad_;
  BoxWriter dx_;

  Scatter run_{};  ///< What is the same for every run.

  /// Scatter::channels, for a full chunk and for the last.
  std::array<std::vector<std::uint32_t>, 2> channels_;
  /// The same for a run of several small planes, if they are small.
  std::vector<std::uint32_t> planes_;
};

}  // namespace tilewright::cpu
