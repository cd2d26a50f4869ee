// The sum over k is cut into blocks of kc terms, each of which a micro-kernel adds up in registers. The cuts depend
// on nothing but the number of terms, so no tiling changes the order of a sum.
#pragma once

#include <algorithm>
#include <array>
#include <cstring>
#include <span>
#include <vector>

#include "backends/cpu/arena.h"
#include "backends/cpu/dispatch.h"
#include "backends/cpu/gemm/micro_kernels.h"

namespace tilewright::cpu {

/// The kc that cuts a sum into the fewest blocks, all of about one length.
inline int64_t balanced_kc(int64_t terms, int64_t most = kMaxKc) { return ceil_div(terms, ceil_div(terms, most)); }

/// The same in whole cache lines of floats, which suits packing. A sum without terms has one too.
inline int64_t aligned_kc(int64_t terms, int64_t most = kMaxKc) {
  return round_up(balanced_kc(std::max<int64_t>(terms, 1), most), 16);
}

/// Takes a sum's segments one by one, joins those that continue each other, and calls emit(segments) for each
/// block.
template <class Emit>
class KBlockCutter {
 public:
  /// `step` is the distance in bytes from one term of A to the next.
  KBlockCutter(int64_t terms, int64_t step, Emit emit, int64_t most = kMaxKc)
      : emit_(emit), step_(step), size_(balanced_kc(terms, most)), left_(terms), room_(size_) {}

  void add(KSegment segment) {
    while (segment.count > 0) {
      const int64_t count = std::min(segment.count, room_);
      KSegment* const last = count_ > 0 ? &segments_[count_ - 1] : nullptr;
      if (last != nullptr && last->b_row + last->count == segment.b_row &&
          last->a + last->count * step_ == segment.a) {
        last->count += count;
      } else {
        segments_[count_++] = {segment.a, segment.b_row, count};
      }
      segment = {segment.a + count * step_, segment.b_row + count, segment.count - count};
      left_ -= count;
      room_ -= count;
      if (room_ > 0 && left_ > 0) continue;
      emit_(std::span<const KSegment>(segments_.data(), std::exchange(count_, 0)));
      room_ = size_;
    }
  }

 private:
  Emit emit_;
  int64_t step_;
  int64_t size_;
  int64_t left_;
  int64_t room_;
  std::size_t count_ = 0;
  std::array<KSegment, kMaxKc> segments_;
};

/// Several sums over the same panels, cut into blocks while planning.
class KSchedule {
 public:
  struct Block {
    std::size_t first_segment;
    int64_t segment_count;
  };

  explicit KSchedule(int64_t most_terms = kMaxKc) : most_terms_(most_terms) {}

  /// Calls add_segments(cutter) for the segments of one more sum.
  template <class AddSegments>
  void add_sum(int64_t terms, int64_t step, AddSegments add_segments) {
    KBlockCutter cutter(
        terms, step,
        [&](std::span<const KSegment> segments) {
          blocks_.push_back({segments_.size(), std::ssize(segments)});
          segments_.insert(segments_.end(), segments.begin(), segments.end());
        },
        most_terms_);
    add_segments(cutter);
    ends_.push_back(blocks_.size());
  }

  int64_t table_bytes() const { return bytes_held(segments_) + bytes_held(blocks_) + bytes_held(ends_); }
  /// The kc of a sum of that many terms.
  int64_t kc_of(int64_t terms) const { return balanced_kc(terms, most_terms_); }
  int64_t sums() const { return std::ssize(ends_) - 1; }
  std::span<const Block> blocks(int64_t sum) const { return {&blocks_[ends_[sum]], ends_[sum + 1] - ends_[sum]}; }
  const KSegment* segments(const Block& block) const { return &segments_[block.first_segment]; }
  /// The row of B at which the next block starts. After the last block comes the first.
  int64_t next_row(const Block& block) const {
    const std::size_t next = block.first_segment + block.segment_count;
    return segments_[next < segments_.size() ? next : 0].b_row;
  }

 private:
  int64_t most_terms_;
  std::vector<KSegment> segments_;
  std::vector<Block> blocks_;
  std::vector<std::size_t> ends_{0};
};

/// Bounds the error of a very long k. Every few blocks, a buffer of C is added to a second buffer of totals, and
/// keeps only what that addition rounded away.
class LongSums {
 public:
  /// These blocks and the terms of one block can together lose 320 half ulps at the very worst, and usually lose a
  /// few.
  static constexpr int64_t kPlainBlocks = 64;

  LongSums(int64_t terms, DType sums, int64_t bytes, const Target& target, Arena& arena)
      : bytes_(are_needed(terms) && sums != DType::i32 ? bytes : 0),
        totals_at_(arena.add(bytes_)),
        settle_(kernels_for<MicroKernels>(target).settle(sums)) {}

  /// Whether a sum of that many floats is compensated.
  static bool are_needed(int64_t terms) { return terms > kPlainBlocks * kMaxKc; }
  /// If it is needed, the whole buffer of C must start as zeros.
  bool needed() const { return bytes_ > 0; }

  void start(std::byte* scratch) const { std::memset(scratch + totals_at_, 0, bytes_); }
  void after_block(int64_t index, std::byte* sums, std::byte* scratch) const {
    if (index % kPlainBlocks == kPlainBlocks - 1 && needed()) settle_(scratch + totals_at_, sums, bytes_);
  }
  void finish(std::byte* sums, std::byte* scratch) const {
    if (!needed()) return;
    settle_(scratch + totals_at_, sums, bytes_);
    std::memcpy(sums, scratch + totals_at_, bytes_);
  }

 private:
  int64_t bytes_;
  int64_t totals_at_;
  MicroKernels::Combine settle_;
};

}  // namespace tilewright::cpu
