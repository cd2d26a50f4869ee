#include <utility>

#include "backends/cpu/copy/programs.h"
#include "backends/cpu/simd/bytes.h"

namespace tilewright::cpu {
inline namespace TILEWRIGHT_ISA {
namespace {

/// Calls block(in, out) at each place of the sweep.
template <class Block>
TILEWRIGHT_INLINE void for_each_block(const Sweep& sweep, const std::byte* in, std::byte* out, Block block) {
  // Copies, since a store of bytes could otherwise be changing them.
  const int64_t count = sweep.count;
  const Step stride = sweep.stride;
  const Step last = sweep.last;
  for (const Step start : sweep.starts) {
    Step at = start;
    for (int64_t left = count; left > 1; --left) {
      block(in + at.in, out + at.out);
      at = {at.out + stride.out, at.in + stride.in};
    }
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

void copy_runs(const RunProgram& program, const std::byte* in, std::byte* out) {
  const int64_t bytes = program.run_bytes;
  if (bytes < 2 * kVectorBytes) return copy_short_runs<kVectorBytes>(program, in, out);
  const bool stream = program.stream;
  for_each_block(program.sweep, in, out, [=](const std::byte* from, std::byte* to) TILEWRIGHT_INLINE_LAMBDA {
    stream ? stream_copy(from, to, bytes, [] {}) : copy_bytes(from, to, bytes);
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
  const bool stream = program.stream && bytes >= 2 * kLineBytes;
  for_each_block(program.sweep, in, out, [=](const std::byte* from, std::byte* to) TILEWRIGHT_INLINE_LAMBDA {
    const Bytes<width> pattern = repeated<size, width>(from);
    int64_t done = 0;
    if (const int64_t head = bytes_to_line_start(to); stream && head % size == 0) {
      for (; done < head; done += size) std::memcpy(to + done, from, size);
      for (; done + kLineBytes <= bytes; done += kLineBytes) {
        for (int64_t i = 0; i < kLineBytes; i += width) stream_bytes(pattern, to + done + i);
      }
      for (; done < bytes; done += size) std::memcpy(to + done, from, size);
      return;
    }
    for (; done < bytes - width; done += width) store_bytes(pattern, to + done);
    store_bytes(pattern, to + bytes - width);
  });
}

/// Stores the vector's 16-byte blocks, one at every `step`-th of the offsets.
template <int64_t step, int64_t width>
TILEWRIGHT_INLINE void scatter_blocks(Bytes<width> vector, std::byte* out, const int64_t* offsets) {
  if constexpr (width == kBlockBytes) {
    store_bytes(vector, out + *offsets);
  } else {
    const Tag<std::uint8_t, width / 2> half;
    scatter_blocks<step, width / 2>(hn::LowerHalf(half, vector), out, offsets);
    scatter_blocks<step, width / 2>(hn::UpperHalf(half, vector), out, offsets + step * (width / 2 / kBlockBytes));
  }
}

/// Transposes the square in each 16-byte block of `side` vectors: interleaving the first half of the vectors with
/// the second rotates an element's index by one bit, and half of its bits must change places.
template <class V, std::size_t side>
TILEWRIGHT_INLINE void transpose_squares(std::array<V, side>& rows) {
  const hn::DFromV<V> tag;
#pragma GCC unroll 4
  for (std::size_t round = 1; round < side; round *= 2) {
    const std::array<V, side> before = rows;
#pragma GCC unroll 8
    for (std::size_t i = 0; i < side / 2; ++i) {
      rows[2 * i] = hn::InterleaveLower(tag, before[i], before[i + side / 2]);
      rows[2 * i + 1] = hn::InterleaveUpper(tag, before[i], before[i + side / 2]);
    }
  }
}

/// Works along a strip of as many rows as a block has elements. More at once would save stores, but rows a power
/// of two apart share a cache set, and would evict each other before their lines are used up.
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
  for_each_block(program.sweep, in, out, [=](const std::byte* matrix, std::byte* transposed) {
    // The last strip, and the last vector of each, step back to stay inside the matrix.
    for (int64_t next_row = 0; next_row < rows; next_row += kSide) {
      const int64_t row = next_row < rows - kSide ? next_row : rows - kSide;
      std::array<const std::byte*, kSide> strip;
      for (int64_t i = 0; i < kSide; ++i) strip[i] = matrix + row_starts[row + i];
      for (int64_t next_column = 0; next_column < columns; next_column += kColumns) {
        const int64_t column = next_column < columns - kColumns ? next_column : columns - kColumns;
        std::array<Vec<T, width>, kSide> vectors;
#pragma GCC unroll 16
        for (int64_t i = 0; i < kSide; ++i)
          vectors[i] = bits_as<T>(load_bytes<width>(strip[i] + column * kSize<T>));
        transpose_squares(vectors);
#pragma GCC unroll 16
        for (int64_t i = 0; i < kSide; ++i) {
          scatter_blocks<kSide, width>(bits_as<std::uint8_t>(vectors[i]), transposed + row * kSize<T>,
                                       column_starts + column + i);
        }
      }
    }
  });
}

/// One result vector over the whole tile, so that its patterns stay in registers. Wider vectors would gain nothing:
/// the loads are the limit, and each fetches 16 bytes from a place of its own.
template <std::size_t count>
void shuffle_result(const ShuffleProgram::Result& result, const Sweep& sweep, const std::byte* in, std::byte* out) {
  std::array<int64_t, count> offsets;
  std::array<Bytes<kBlockBytes>, count> picks;
  for (std::size_t i = 0; i < count; ++i) {
    offsets[i] = result.sources[i].in;
    picks[i] = load_bytes<kBlockBytes>(result.sources[i].picks.data());
  }
  for_each_block(sweep, in, out + result.out, [&](const std::byte* from, std::byte* to) TILEWRIGHT_INLINE_LAMBDA {
    auto vector = hn::Zero(Tag<std::uint8_t, kBlockBytes>());
#pragma GCC unroll 16
    for (std::size_t i = 0; i < count; ++i) {
      vector = vector | hn::TableLookupBytesOr0(load_bytes<kBlockBytes>(from + offsets[i]), picks[i]);
    }
    store_bytes(vector, to);
  });
}

void shuffle(const ShuffleProgram& program, const std::byte* in, std::byte* out) {
  static constexpr auto kBySourceCount = []<std::size_t... index>(std::index_sequence<index...>) {
    return std::array{&shuffle_result<index + 1>...};
  }(std::make_index_sequence<ShuffleProgram::kBytes>());
  for (const ShuffleProgram::Result& result : program.results) {
    kBySourceCount[result.sources.size() - 1](result, program.sweep, in, out);
  }
}

void stream_run(const std::byte* in, std::byte* out, int64_t bytes) {
  stream_copy(in, out, bytes, [] {});
}

void flush(const FlushProgram& program, const std::byte* buffer, std::byte* out, const std::byte* next_in,
           std::span<const int64_t> next_lines) {
  const int64_t* line = next_lines.data();
  const int64_t* const last_line = line + next_lines.size();
  const auto prefetch_one = [&]() TILEWRIGHT_INLINE_LAMBDA {
    if (line != last_line) prefetch(next_in, *line++);
  };
  const int64_t bytes = program.run_bytes;
  const int64_t pitch = program.pitch;
  const bool stream = program.stream;
  for (const int64_t start : program.run_starts) {
    prefetch_one();
    if (stream) {
      stream_copy(buffer, out + start, bytes, prefetch_one);
    } else {
      int64_t done = 0;
      for (; done + kLineBytes <= bytes; done += kLineBytes) {
        prefetch_one();
        copy_bytes(buffer + done, out + start + done, kLineBytes);
      }
      copy_bytes(buffer + done, out + start + done, bytes - done);
    }
    buffer += pitch;
  }
  while (line != last_line) prefetch_one();
}

}  // namespace
}  // namespace TILEWRIGHT_ISA

template <InstructionSet>
const CopyKernels& CopyKernels::compiled() {
  static constexpr CopyKernels kTable{
      .copy_runs = cpu::copy_runs,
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
