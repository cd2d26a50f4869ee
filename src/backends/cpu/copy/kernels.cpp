#include <utility>

#include "backends/cpu/copy/programs.h"
#include "backends/cpu/copy/run_copy.h"
#include "backends/cpu/simd/transpose.h"

namespace tilewright::cpu {
inline namespace TILEWRIGHT_ISA {
namespace {

/// Calls block(in, out) at each place of the sweep. The loop is unrolled `steps` times.
template <int64_t steps = 1, class Block>
TILEWRIGHT_INLINE void for_each_block(const Sweep& sweep, const std::byte* in, std::byte* out, Block block) {
  // Copies, since a store of bytes could otherwise be changing them.
  const int64_t count = sweep.count;
  const Step stride = sweep.stride;
  const Step last = sweep.last;
  for (const Step start : sweep.starts) {
    Step at = start;
    const auto step = [&](auto /*index*/) TILEWRIGHT_INLINE_LAMBDA {
      block(in + at.in, out + at.out);
      at = {at.out + stride.out, at.in + stride.in};
    };
    int64_t left = count;
    if constexpr (steps > 1) {
      for (; left > steps; left -= steps) unrolled<steps>(step);
    }
    for (; left > 1; --left) step(0);
    block(in + start.in + last.in, out + start.out + last.out);
  }
}

/// Runs of fewer than 2 * unit bytes. The size is looked at once, outside the loop.
template <int64_t unit>
void copy_short_runs(const RunProgram& program, const std::byte* in, std::byte* out) {
  const int64_t bytes = program.run_bytes;
  if (bytes == unit) {
    for_each_block(program.sweep, in, out, [](const std::byte* from, std::byte* to) TILEWRIGHT_INLINE_LAMBDA {
      std::memcpy(to, from, unit);
    });
  } else if (bytes > unit) {
    for_each_block(program.sweep, in, out, [bytes](const std::byte* from, std::byte* to) TILEWRIGHT_INLINE_LAMBDA {
      copy_both_ends<unit>(from, to, bytes);
    });
  } else if constexpr (unit > 1) {
    copy_short_runs<unit / 2>(program, in, out);
  }
}

void stream_run(const std::byte* in, std::byte* out, int64_t bytes, Prefetch ahead) {
  if (ahead.base == nullptr) return copy_by_lines<true>(in, out, bytes);
  Prefetcher fetcher(ahead);
  copy_by_lines<true>(in, out, bytes, [&](int64_t /*done*/) TILEWRIGHT_INLINE_LAMBDA { fetcher.step(); });
  fetcher.finish();
}

void copy_runs(const RunProgram& program, const std::byte* in, std::byte* out) {
  const int64_t bytes = program.run_bytes;
  const bool stream = program.stream;
  if (bytes < 2 * kVectorBytes && !stream) return copy_short_runs<kVectorBytes>(program, in, out);
  for_each_block(program.sweep, in, out, [=](const std::byte* from, std::byte* to) TILEWRIGHT_INLINE_LAMBDA {
    copy_run(from, to, bytes, stream);
  });
}

template <int64_t size, int64_t width>
TILEWRIGHT_INLINE Bytes<width> repeated(const std::byte* element) {
  if constexpr (size == kBlockBytes) {
    return hn::LoadDup128(Tag<std::uint8_t, width>(), reinterpret_cast<const std::uint8_t*>(element));
  } else {
    hwy::UnsignedFromSize<size> value;
    std::memcpy(&value, element, size);
    return bits_as<std::uint8_t>(hn::Set(Tag<decltype(value), width>(), value));
  }
}

/// Runs of at least 16 bytes, each a multiple of the element's size.
template <int64_t size, int64_t width = kVectorBytes>
void fill_runs(const RunProgram& program, const std::byte* in, std::byte* out) {
  const int64_t bytes = program.run_bytes;
  if constexpr (width > kBlockBytes) {
    if (bytes < width) return fill_runs<size, width / 2>(program, in, out);
  }
  const bool stream = program.stream;
  for_each_block(program.sweep, in, out, [=](const std::byte* from, std::byte* to) TILEWRIGHT_INLINE_LAMBDA {
    const Bytes<width> pattern = repeated<size, width>(from);
    // A short piece borrows room from the rest of the run, unless that is being streamed.
    const auto fill = [&](int64_t begin, int64_t end) TILEWRIGHT_INLINE_LAMBDA {
      if (stream && end - begin < width) {
        for (; begin < end; begin += size) std::memcpy(to + begin, from, size);
        return;
      }
      for (; begin < end - width; begin += width) store_bytes(pattern, to + begin);
      store_bytes(pattern, to + (end < width ? 0 : end - width));
    };
    // A long run is written by whole lines, if the pattern fits them.
    int64_t done = bytes_to_line_start(to);
    if (bytes < 8 * kLineBytes || done % size != 0) return fill(0, bytes);
    fill(0, done);
    for (; done + 2 * kLineBytes <= bytes; done += 2 * kLineBytes) {
      for (int64_t i = 0; i < 2 * kLineBytes; i += width) {
        stream ? stream_bytes(pattern, to + done + i) : store_bytes(pattern, to + done + i);
      }
    }
    fill(done, bytes);
  });
}

void fill_runs_by_doubling(const RunProgram& program, const std::byte* in, std::byte* out) {
  const int64_t bytes = program.run_bytes;
  const int64_t size = program.element_bytes;
  for_each_block(program.sweep, in, out, [=](const std::byte* from, std::byte* to) {
    copy_bytes(from, to, size);
    for (int64_t done = size; done < bytes; done *= 2)
      copy_bytes(to, to + done, done < bytes - done ? done : bytes - done);
  });
}

/// Loads and stores whole vectors of four blocks.
template <class T, int64_t width>
TILEWRIGHT_INLINE void transpose_lines(const std::byte* in, const int64_t* row_starts, std::byte* out,
                                       const int64_t* column_starts) {
  constexpr int64_t kSide = kBlockBytes / kSize<T>;
  std::array<std::array<Vec<T, width>, kSide>, 4> strips;
  unrolled<4>([&](auto strip) TILEWRIGHT_INLINE_LAMBDA {
    unrolled<kSide>([&](auto i) TILEWRIGHT_INLINE_LAMBDA {
      strips[strip][i] = bits_as<T>(load_bytes<width>(in + row_starts[strip * kSide + i]));
    });
    transpose_squares(strips[strip]);
  });
  unrolled<kSide>([&](auto i) TILEWRIGHT_INLINE_LAMBDA {
    const auto upper = split_blocks(strips[0][i], strips[1][i]);
    const auto lower = split_blocks(strips[2][i], strips[3][i]);
    const auto [first, third] = split_blocks(upper.even, lower.even);
    const auto [second, fourth] = split_blocks(upper.odd, lower.odd);
    store_bytes(first, out + column_starts[i]);
    store_bytes(second, out + column_starts[i + kSide]);
    store_bytes(third, out + column_starts[i + 2 * kSide]);
    store_bytes(fourth, out + column_starts[i + 3 * kSide]);
  });
}

/// Works along a strip of as many rows as a block has elements. More at once save stores, but unless a vector uses
/// up its line, rows a power of two apart would evict each other from their cache set too soon.
template <class T, int64_t width = kVectorBytes>
void transpose_matrices(const MatrixProgram& program, const std::byte* in, std::byte* out) {
  constexpr int64_t kSide = kBlockBytes / kSize<T>;
  constexpr int64_t kColumns = width / kSize<T>;
  const int64_t rows = std::ssize(program.row_starts);
  const int64_t columns = std::ssize(program.column_starts);
  if constexpr (width > kBlockBytes) {
    if (columns < kColumns) return transpose_matrices<T, width / 2>(program, in, out);
  }
  const int64_t* const row_starts = program.row_starts.data();
  const int64_t* const column_starts = program.column_starts.data();
  for_each_block(program.sweep, in, out,
                 [=](const std::byte* matrix, std::byte* transposed) TILEWRIGHT_INLINE_LAMBDA {
                   // The last strip, and the last vector of each, step back to stay inside the matrix.
                   const auto along_strip = [&](auto transpose_at) TILEWRIGHT_INLINE_LAMBDA {
                     for (int64_t column = 0; column < columns - kColumns; column += kColumns) transpose_at(column);
                     transpose_at(columns - kColumns);
                   };
                   int64_t next_row = 0;
                   if constexpr (MatrixProgram::turns_lines(kSize<T>, width)) {
                     for (; next_row + kColumns <= rows; next_row += kColumns) {
                       along_strip([&](int64_t column) TILEWRIGHT_INLINE_LAMBDA {
                         transpose_lines<T, width>(matrix + column * kSize<T>, row_starts + next_row,
                                                   transposed + next_row * kSize<T>, column_starts + column);
                       });
                     }
                   }
                   for (; next_row < rows; next_row += kSide) {
                     const int64_t row = next_row < rows - kSide ? next_row : rows - kSide;
                     std::array<const std::byte*, kSide> strip;
                     for (int64_t i = 0; i < kSide; ++i) strip[i] = matrix + row_starts[row + i];
                     along_strip([&](int64_t column) TILEWRIGHT_INLINE_LAMBDA {
                       std::array<Vec<T, width>, kSide> vectors;
#pragma GCC unroll 16
                       for (int64_t i = 0; i < kSide; ++i)
                         vectors[i] = bits_as<T>(load_bytes<width>(strip[i] + column * kSize<T>));
                       transpose_squares(vectors);
#pragma GCC unroll 16
                       for (int64_t i = 0; i < kSide; ++i) {
                         scatter_blocks(bits_as<std::uint8_t>(vectors[i]), [&](int block) TILEWRIGHT_INLINE_LAMBDA {
                           return transposed + row * kSize<T> + column_starts[column + i + block * kSide];
                         });
                       }
                     });
                   }
                 });
}

/// A few result vectors over the whole tile, so that their patterns stay in registers. Wider vectors would gain
/// nothing: the loads are the limit, and each fetches 16 bytes from a place of its own.
template <std::size_t results, std::size_t sources>
void shuffle_pass(const ShuffleProgram::Result* first, const Sweep& sweep, const std::byte* in, std::byte* out,
                  bool stream) {
  std::array<int64_t, results * sources> offsets;
  std::array<Bytes<kBlockBytes>, results * sources> picks;
  for (std::size_t i = 0; i < offsets.size(); ++i) {
    const ShuffleProgram::Source& source = first[i / sources].sources[i % sources];
    offsets[i] = source.in;
    picks[i] = load_bytes<kBlockBytes>(source.picks.data());
  }
  // A loop over one block of a few sources takes two cycles, and on Zen 5 one more if the linker happens to lay it
  // across two cache lines of code.
  constexpr int64_t kSteps = results * sources <= 4 ? kLineBytes / kBlockBytes : 1;
  for_each_block<kSteps>(
      sweep, in, out + first->out, [&](const std::byte* from, std::byte* to) TILEWRIGHT_INLINE_LAMBDA {
#pragma GCC unroll 3
        for (std::size_t result = 0; result < results; ++result, to += kBlockBytes) {
          auto vector = hn::Zero(Tag<std::uint8_t, kBlockBytes>());
#pragma GCC unroll 16
          for (std::size_t i = 0; i < sources; ++i) {
            const std::size_t source = result * sources + i;
            vector =
                vector | hn::TableLookupBytesOr0(load_bytes<kBlockBytes>(from + offsets[source]), picks[source]);
          }
          stream ? stream_bytes(vector, to) : store_bytes(vector, to);
        }
      });
}

/// Indexed by the number of sources, less one.
template <std::size_t results, std::size_t most_sources>
constexpr auto kShufflePasses = []<std::size_t... index>(std::index_sequence<index...>) {
  return std::array{&shuffle_pass<results, index + 1>...};
}(std::make_index_sequence<most_sources>());

void shuffle(const ShuffleProgram& program, const std::byte* in, std::byte* out) {
  constexpr std::size_t kTriple = ShuffleProgram::kTriple;
  const bool stream = program.stream && bytes_to_line_start(out) == 0;
  if (const ShuffleProgram::Result& first = program.results[0]; program.is_triple) {
    return kShufflePasses<kTriple, kTriple>[first.sources.size() - 1](&first, program.sweep, in, out, stream);
  }
  for (const ShuffleProgram::Result& result : program.results) {
    kShufflePasses<1, ShuffleProgram::kBytes>[result.sources.size() - 1](&result, program.sweep, in, out, stream);
  }
}

template <bool stream>
void flush_runs(const FlushProgram& program, const std::byte* buffer, std::byte* out, const std::byte* next_in,
                std::span<const int64_t> next_lines) {
  const int64_t* line = next_lines.data();
  const int64_t* const last_line = line + next_lines.size();
  const auto fetch_input = [&]() TILEWRIGHT_INLINE_LAMBDA {
    if (line != last_line) prefetch(next_in, *line++);
  };
  const int64_t bytes = program.run_bytes;
  const int64_t pitch = program.pitch;
  const int64_t* const starts = program.run_starts.data();
  const int64_t runs = std::ssize(program.run_starts);
  for (int64_t run = 0; run < runs; ++run, buffer += pitch) {
    // A plain store to a line that is not at hand holds up all the stores behind it.
    constexpr int64_t kRunsAhead = 4;
    const std::byte* const later = out + starts[run + kRunsAhead < runs ? run + kRunsAhead : run];
    fetch_input();
    if (bytes_to_line_start(later) != 0) prefetch(later, 0);
    if (bytes_to_line_start(later + bytes) != 0) prefetch(later, bytes);
    copy_by_lines<stream>(buffer, out + starts[run], bytes, [&](int64_t done) TILEWRIGHT_INLINE_LAMBDA {
      fetch_input();
      if constexpr (!stream) prefetch(later, done);
    });
  }
  while (line != last_line) fetch_input();
}

void flush(const FlushProgram& program, const std::byte* buffer, std::byte* out, const std::byte* next_in,
           std::span<const int64_t> next_lines) {
  (program.stream ? flush_runs<true> : flush_runs<false>)(program, buffer, out, next_in, next_lines);
}

}  // namespace
}  // namespace TILEWRIGHT_ISA

template <InstructionSet>
const CopyKernels& CopyKernels::compiled() {
  static constexpr CopyKernels kTable{
      .copy_runs = cpu::copy_runs,
      .fill_runs_by_doubling = cpu::fill_runs_by_doubling,
      .fill_runs = {cpu::fill_runs<1>, cpu::fill_runs<2>, cpu::fill_runs<4>, cpu::fill_runs<8>, cpu::fill_runs<16>},
      .transpose = {transpose_matrices<std::uint8_t>, transpose_matrices<std::uint16_t>,
                    transpose_matrices<std::uint32_t>, transpose_matrices<std::uint64_t>},
      .shuffle = cpu::shuffle,
      .stream_run = cpu::stream_run,
      .flush = cpu::flush,
  };
  return kTable;
}
template const CopyKernels& CopyKernels::compiled<kIsa>();

}  // namespace tilewright::cpu
