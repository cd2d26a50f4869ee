#include "backends/cpu/pad/kernels.h"

#include <utility>

#include "backends/cpu/pad/run_writer.h"

namespace tilewright::cpu {
inline namespace TILEWRIGHT_ISA {
namespace {

template <bool moves_words, bool has_constant>
void pad_blocks_with(const PadPattern& pattern, const std::byte* in, int64_t in_step, std::byte* out,
                     int64_t out_step, int64_t count, Unwritten* streaming) {
  constexpr int64_t kBytes = moves_words ? kVectorBytes : kBlockBytes;
  const std::span patches(pattern.patches);
  const std::span runs(pattern.runs);
  const std::uint8_t* const first_vector = pattern.vectors.data();
  const auto write_patch = [&](const std::byte* from, std::byte* to, PadPattern::Patch patch,
                               const std::uint8_t* vectors) TILEWRIGHT_INLINE_LAMBDA {
    Bytes<kBytes> bytes = load_bytes<kBytes>(from + patch.in);
    if constexpr (moves_words) {
      const auto picks = hn::IndicesFromVec(Tag<std::int32_t>(), bits_as<std::int32_t>(load_bytes(vectors)));
      bytes = bits_as<std::uint8_t>(hn::TableLookupLanes(bits_as<std::int32_t>(bytes), picks));
    } else {
      bytes = hn::TableLookupBytes(bytes, load_bytes<kBytes>(vectors));
    }
    if constexpr (has_constant)
      bytes = (bytes & load_bytes<kBytes>(vectors + kBytes)) | load_bytes<kBytes>(vectors + 2 * kBytes);
    store_bytes(bytes, to + patch.out);
  };
  constexpr int64_t kPatchBytes = has_constant ? 3 * kBytes : kBytes;
  if (streams_rows(runs, streaming) && count > 0) {
    return stream_rows({in, in_step, out, out_step, count}, runs[0], *streaming,
                       [&](const std::byte* from, std::byte* to) TILEWRIGHT_INLINE_LAMBDA {
                         const std::uint8_t* vectors = first_vector;
                         for (const PadPattern::Patch patch : patches)
                           write_patch(from, to, patch, std::exchange(vectors, vectors + kPatchBytes));
                       });
  }
  RunWriter writer(streaming);
  for (int64_t block = 0; block < count; ++block) {
    const std::byte* const from = in + block * in_step;
    std::byte* const to = out + block * out_step;
    const std::uint8_t* vectors = first_vector;
    for (const PadPattern::Patch patch : patches) {
      // What fits the caches arrives in time by itself, and the patches are short of load slots.
      if (streaming != nullptr) prefetch(from, patch.in + kAhead);
      write_patch(from, to, patch, std::exchange(vectors, vectors + kPatchBytes));
    }
    for (const PlainRun run : runs) writer.write(from + run.in, to + run.out, run.bytes);
  }
}

void pad_blocks(const PadPattern& pattern, const std::byte* in, int64_t in_step, std::byte* out, int64_t out_step,
                int64_t count, Unwritten* streaming) {
  const auto kernel = pattern.moves_words
                          ? (pattern.has_constant ? pad_blocks_with<true, true> : pad_blocks_with<true, false>)
                          : (pattern.has_constant ? pad_blocks_with<false, true> : pad_blocks_with<false, false>);
  kernel(pattern, in, in_step, out, out_step, count, streaming);
}

/// The compiler vectorises the loops whose steps it knows.
template <int64_t size>
void move_words(const std::byte* __restrict in, int64_t in_step, std::byte* __restrict out, int64_t out_step,
                int64_t count) {
  const auto move = [&](int64_t from_step, int64_t to_step) TILEWRIGHT_INLINE_LAMBDA {
    for (int64_t i = 0; i < count; ++i) std::memcpy(out + i * to_step, in + i * from_step, size);
  };
  if (out_step == size && in_step == -size) return move(-size, size);
  if (out_step == size && in_step == 0) return move(0, size);
  move(in_step, out_step);
}

void move_cells(const std::byte* in, int64_t in_step, std::byte* out, int64_t out_step, int64_t count,
                int64_t cell_bytes, Unwritten* streaming) {
  if (in_step == cell_bytes && out_step == cell_bytes)
    return RunWriter(streaming).write(in, out, count * cell_bytes);
  switch (cell_bytes) {
    case 1: return move_words<1>(in, in_step, out, out_step, count);
    case 2: return move_words<2>(in, in_step, out, out_step, count);
    case 4: return move_words<4>(in, in_step, out, out_step, count);
    case 8: return move_words<8>(in, in_step, out, out_step, count);
    default: break;
  }
  RunWriter writer(streaming);
  for (int64_t i = 0; i < count; ++i) writer.write(in + i * in_step, out + i * out_step, cell_bytes);
}

}  // namespace
}  // namespace TILEWRIGHT_ISA

template <InstructionSet>
const PadKernels& PadKernels::compiled() {
  static constexpr PadKernels kTable{cpu::pad_blocks, cpu::move_cells};
  return kTable;
}
template const PadKernels& PadKernels::compiled<kIsa>();

}  // namespace tilewright::cpu
