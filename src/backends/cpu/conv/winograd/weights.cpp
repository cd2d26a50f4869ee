#include "backends/cpu/conv/winograd/weights.h"

namespace tilewright::cpu {
namespace {

/// Transforms a block of taps to the points of a patch, an axis at a time and a piece at a time.
class BlockTransform {
 public:
  BlockTransform(const Patch& patch, Spatial counts, Spatial in_steps, int64_t point_bytes) {
    const auto total = std::ranges::count_if(patch.axes, &PatchAxis::is_transformed);
    // The pieces are as long as the buffers between the passes allow.
    const Method& last = *patch.axes[patch.last_transformed()].method;
    piece_ = total == 1
                 ? kMaxBytes
                 : round_down(kBufferBytes / (patch.points() / last.points * last.taps), kWorkspaceAlignment);
    for (std::size_t i = 0; i < kSpatialAxes; ++i) {
      if (!patch.axes[i].is_transformed()) continue;
      const Method& method = *patch.axes[i].method;
      const int64_t taps = std::exchange(counts[i], method.points);
      const int64_t step = count_ + 1 == total ? point_bytes : piece_;
      const Spatial out_steps{step * counts[2] * counts[1], step * counts[2], step};
      const auto loop = [&](std::size_t other) {
        return TransformPass::Loop{counts[other], in_steps[other], out_steps[other]};
      };
      transforms_[count_] = method.transform_weights;
      passes_[count_++] = {{taps, in_steps[i], out_steps[i]}, {loop(i == 0 ? 1 : 0), loop(i == 2 ? 1 : 2)}};
      in_steps = out_steps;
    }
  }

  void operator()(const std::byte* in, std::byte* out, int64_t bytes) {
    alignas(kWorkspaceAlignment) std::array<std::array<std::byte, kBufferBytes>, 2> between;
    for (int64_t done = 0; done < bytes; done += piece_) {
      for (int64_t i = 0; i < count_; ++i) {
        passes_[i].bytes = std::min(piece_, bytes - done);
        transforms_[i](passes_[i], i == 0 ? in + done : between[i - 1].data(),
                       i + 1 == count_ ? out + done : between[i].data());
      }
    }
  }

 private:
  static constexpr int64_t kBufferBytes = kMostPoints * kWorkspaceAlignment;

  int64_t piece_;
  int64_t count_ = 0;
  std::array<Method::Transform, kSpatialAxes> transforms_{};
  std::array<TransformPass, kSpatialAxes> passes_;
};

}  // namespace

WeightTransform::WeightTransform(const Form& form, const Design& design)
    : plain_(design.panels), panels_(design.panels), words_(design.words()) {
  const PhasedAxes& axes = design.axes;
  int64_t rows = words_;
  for (std::size_t i = kSpatialAxes; i-- > 0; rows *= axes[i].kernel) tap_rows_[i] = rows * axes[i].tap_step;
  panels_.rows = 0;
  for_each_phase(axes, [&](const Phases& phases) {
    const Patch patch = form.patch(indices_of(axes, phases));
    PhaseWeights& own = phases_.emplace_back(PhaseWeights{patch, panels_.rows, {}});
    for_each_index(patch.each(&PatchAxis::blocks), [&](const Spatial& block) {
      const Patch::Taps taps = patch.taps_of(block);
      own.blocks.push_back({filter_index(axes, phases, taps.first) * words_, taps.count});
    });
    panels_.rows += patch.points() * patch.blocks() * words_;
  });
}

void WeightTransform::transform(int64_t phase, const std::byte* panel, int64_t row_bytes, Range terms,
                                std::byte* out, int64_t point_bytes) const {
  const Spatial steps{tap_rows_[0] * row_bytes, tap_rows_[1] * row_bytes, tap_rows_[2] * row_bytes};
  for_each_run(phase, terms, [&](const Block& block, Range words, int64_t before) {
    BlockTransform(phases_[phase].patch, block.taps, steps, point_bytes)(
        panel + (block.first_row + words.first) * row_bytes, out + before * row_bytes, words.count * row_bytes);
  });
}

void WeightTransform::foresee(int64_t phase, const std::byte* panel, int64_t row_bytes, Range terms,
                              PrefetchLister& lister) const {
  for_each_run(phase, terms, [&](const Block& block, Range words, int64_t) {
    for_each_index({block.taps[0], block.taps[1], 1}, [&](const Spatial& tap) {
      lister.add_runs(panel + (block.first_row + dot(tap, tap_rows_) + words.first) * row_bytes,
                      words.count * row_bytes - 1, block.taps[2], tap_rows_[2] * row_bytes);
    });
  });
}

void WeightTransform::keep(const WeightPacker::Piece& piece, const std::byte* plain, std::byte* transformed) const {
  const int64_t row_bytes = panels_.width_of(piece.panel) * panels_.lane_bytes;
  for (int64_t set = piece.sets.first; set < piece.sets.end(); ++set) {
    for (int64_t phase = 0; phase < std::ssize(phases_); ++phase) {
      const int64_t all = std::ssize(phases_[phase].blocks) * words_;
      for (Range terms = piece.words; terms.first < all; terms.first += words_) {
        transform(phase, plain + plain_.offset(set, piece.panel), row_bytes, terms,
                  transformed + panels_.offset(set, piece.panel, first_row(phase) + terms.first), all * row_bytes);
      }
    }
  }
}

}  // namespace tilewright::cpu
