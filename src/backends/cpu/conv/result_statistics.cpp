#include "backends/cpu/conv/result_statistics.h"

#include <atomic>
#include <cstring>
#include <new>

#include "backends/cpu/dispatch.h"
#include "backends/cpu/parallel.h"
#include "ops/fused_conv.h"

namespace tilewright::cpu {
namespace {

using Counter = std::atomic<int64_t>;

constexpr int64_t kSumArrays = 3;

int64_t block_positions_of(int64_t positions) {
  // A block's sums then take at most 2.4% of the memory of its float32 results.
  constexpr int64_t kLeast = 256;
  // A block's origin may be an outlier, and the cancellation then costs up to the square of this times 2^-53.
  constexpr int64_t kMost = int64_t{1} << 14;
  // With more blocks, merging them takes a noticeable time. With fewer, a block leaves the cache before it is
  // whole.
  constexpr int64_t kBlocks = 256;
  return std::clamp(ceil_div(positions, kBlocks), kLeast, kMost);
}

Strided cells_of(const ConvProblem& problem) {
  Axes axes;
  for (std::size_t i = 0; i < kSpatialAxes; ++i)
    axes.push_back({problem.out_length(i), {problem.results[0].strides.cell[i]}});
  return {problem.dtype, axes, 0};
}

}  // namespace

ResultStatistics::ResultStatistics(const ConvProblem& problem, const Target& target)
    : wanted_(*problem.statistics),
      images_(problem.images),
      channels_(problem.groups * problem.out_channels),
      lengths_{problem.out_length(0), problem.out_length(1), problem.out_length(2)},
      positions_(lengths_[0] * lengths_[1] * lengths_[2]),
      result_(problem.results[0].strides),
      cells_(cells_of(problem)),
      block_positions_(block_positions_of(positions_)),
      image_blocks_(ceil_div(positions_, block_positions_)),
      add_rows_(kernels_for<MomentKernels>(target).add_rows),
      missing_at_(arena_.add(memory_product(images_ * image_blocks_, sizeof(Counter)))),
      sums_at_(arena_.add(memory_product(images_ * image_blocks_ * channels_, kSumArrays * sizeof(double)))) {
  merging_workers_ = plan_workers(target, wanted_.images * wanted_.groups, 8 * arena_.bytes());
  if (problem.dtype != DType::f32 || result_.channel != size_of(DType::f32))
    to_rows_.emplace(Expr(), DType::f32, std::span(&problem.dtype, 1), DType::f32, target);
}

Range ResultStatistics::positions_of(int64_t block) const {
  const int64_t first = block % image_blocks_ * block_positions_;
  return {first, std::min(block_positions_, positions_ - first)};
}

ChannelSums ResultStatistics::sums_of(int64_t block, std::byte* shared) const {
  double* const first = reinterpret_cast<double*>(shared + sums_at_) + block * kSumArrays * channels_;
  return {first, first + channels_, first + 2 * channels_};
}

void ResultStatistics::start(std::byte* shared) const {
  for (int64_t block = 0; block < images_ * image_blocks_; ++block)
    new (shared + missing_at_ + block * sizeof(Counter)) Counter(positions_of(block).count * channels_);
}

void ResultStatistics::add_tile(const Box& box, std::byte* shared, const Launch& launch) const {
  const auto& [d, h, w] = box.cells;
  const int64_t channels = box.groups.count * box.channels.count;
  // Neighbouring rows mostly lie in one block, and are counted together.
  int64_t block = 0;
  int64_t positions = 0;
  for_each_index({box.images.count, d.count, h.count}, [&](const Spatial& row) {
    const int64_t first = ((d.first + row[1]) * lengths_[1] + h.first + row[2]) * lengths_[2] + w.first;
    for (int64_t position = first; position < first + w.count;) {
      const int64_t index = position / block_positions_;
      const int64_t next = (box.images.first + row[0]) * image_blocks_ + index;
      if (next != block)
        count_results(std::exchange(block, next), std::exchange(positions, 0) * channels, shared, launch);
      const int64_t end = std::min(first + w.count, (index + 1) * block_positions_);
      positions += end - std::exchange(position, end);
    }
  });
  count_results(block, positions * channels, shared, launch);
}

void ResultStatistics::count_results(int64_t block, int64_t count, std::byte* shared, const Launch& launch) const {
  Counter& missing = *std::launder(reinterpret_cast<Counter*>(shared + missing_at_) + block);
  // The ordering makes the other threads' results visible to the thread that counts last.
  if (count > 0 && missing.fetch_sub(count, std::memory_order_acq_rel) == count) sum_block(block, shared, launch);
}

void ResultStatistics::sum_block(int64_t block, std::byte* shared, const Launch& launch) const {
  // The kernel goes down the rows for a few channels at a time, so a piece has to stay in the first cache.
  constexpr int64_t kRows = 16;
  constexpr int64_t kChannels = 128;
  constexpr int64_t kFloatBytes = sizeof(float);
  alignas(kWorkspaceAlignment) std::array<std::byte, kRows * kChannels * kFloatBytes> buffer;
  const Range positions = positions_of(block);
  const ChannelSums all = sums_of(block, shared);
  const std::byte* const image = launch.output(0) + block / image_blocks_ * result_.image;
  for (int64_t position = positions.first, rows = 0; position < positions.end(); position += rows) {
    rows = std::min({kRows, positions.end() - position, cells_.run(position)});
    const BlockIn whole{image + cells_.offset(position), cells_.step(), result_.channel};
    for (int64_t channel = 0; channel < channels_; channel += kChannels) {
      const int64_t count = std::min(kChannels, channels_ - channel);
      BlockIn piece = whole.from_cell(0, channel);
      if (to_rows_) {
        to_rows_->run({&piece, 1}, {buffer.data(), count * kFloatBytes, kFloatBytes}, {rows, count});
        piece = {buffer.data(), count * kFloatBytes, kFloatBytes};
      }
      const ChannelSums sums = all.from_channel(channel);
      // With a channel's first value as its origin, a large mean does not cancel the variance.
      if (position == positions.first) {
        std::copy_n(reinterpret_cast<const float*>(piece.data), count, sums.origins);
        std::fill_n(sums.sums, count, 0);
        std::fill_n(sums.squares, count, 0);
      }
      add_rows_(piece.data, piece.row_stride, rows, count, sums);
    }
  }
}

ResultStatistics::Moments ResultStatistics::merge(Range blocks, Range channels, double origin,
                                                  std::byte* shared) const {
  Moments totals;
  double size = 0;
  for (int64_t block = blocks.first; block < blocks.end(); ++block) {
    const auto count = static_cast<double>(positions_of(block).count);
    const ChannelSums own = sums_of(block, shared);
    for (int64_t channel = channels.first; channel < channels.end(); ++channel) {
      const double distance = own.origins[channel] - origin;
      const double sum = own.sums[channel] + count * distance;
      totals.mean += sum;
      totals.mean_square += own.squares[channel] + distance * (own.sums[channel] + sum);
    }
    size += count * static_cast<double>(channels.count);
  }
  return {totals.mean / size, totals.mean_square / size};
}

void ResultStatistics::finish(std::byte* shared, const Launch& launch, int workers) const {
  const int64_t group_blocks = images_ / wanted_.images * image_blocks_;
  const int64_t group_channels = channels_ / wanted_.groups;
  const auto write_group = [&](int64_t group) {
    const Range blocks{group / wanted_.groups * group_blocks, group_blocks};
    const Range channels{group % wanted_.groups * group_channels, group_channels};
    const double first = sums_of(blocks.first, shared).origins[channels.first];
    const double mean = first + merge(blocks, channels, first, shared).mean;
    const double variance = merge(blocks, channels, mean, shared).mean_square;
    const std::array factors = NormFactors(mean, variance, wanted_.eps).all();
    for (std::size_t i = 0; i < factors.size(); ++i) {
      for (int64_t entry = group * group_channels; entry < (group + 1) * group_channels; ++entry)
        std::memcpy(launch.output(1 + i) + wanted_.factors[i].offset(entry), &factors[i], sizeof(float));
    }
  };
  parallel_for(launch, std::min(workers, merging_workers_), wanted_.images * wanted_.groups,
               [&](int, int64_t begin, int64_t end) {
                 for (int64_t group = begin; group < end; ++group) write_group(group);
               });
}

}  // namespace tilewright::cpu
