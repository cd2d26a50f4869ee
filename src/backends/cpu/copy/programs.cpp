#include "backends/cpu/copy/programs.h"

#include <algorithm>
#include <cstdlib>

#include "backends/cpu/streaming.h"

namespace tilewright::cpu {
namespace {

Step along(const Axis& axis, int64_t cells) { return {axis.stride[kOut] * cells, axis.stride[kIn] * cells}; }

/// One offset in every line that a tile reads; none if its elements are so sparse that the list would outweigh it.
std::vector<int64_t> lines_read(const Axes& tile, int64_t element_bytes) {
  constexpr int64_t kMaxLinesReadPerLineWritten = 4;
  // The inner axes that leave no line out make up runs; the others place them.
  int64_t run_begin = 0;
  int64_t run_bytes = element_bytes;
  Axes outer;
  for (const std::size_t index : memory_order(tile, kIn)) {
    const Axis& axis = tile[index];
    if (outer.empty() && std::abs(axis.stride[kIn]) < run_bytes + kLineBytes) {
      const int64_t reach = axis.stride[kIn] * (axis.length - 1);
      run_begin += std::min<int64_t>(reach, 0);
      run_bytes += std::abs(reach);
    } else {
      outer.insert(outer.begin(), axis);
    }
  }
  std::vector<int64_t> lines;
  if (volume(outer) * round_up(run_bytes, kLineBytes) >
      kMaxLinesReadPerLineWritten * volume(tile) * element_bytes) {
    return lines;
  }
  for_each_cell(outer, [&](const Offsets& at) {
    for (int64_t offset = 0; offset < run_bytes; offset += kLineBytes)
      lines.push_back(at[kIn] + run_begin + offset);
    // A run that starts in the middle of a line ends in one more.
    lines.push_back(at[kIn] + run_begin + run_bytes - 1);
  });
  return lines;
}

}  // namespace

Sweep make_sweep(const Axes& tile, const Lengths& block) {
  // The inner loop takes the innermost axis that is long enough to pay for starting it, or else the longest.
  constexpr int64_t kLongEnough = 8;
  const auto blocks = [&](std::size_t axis) { return ceil_div(tile[axis].length, block[axis]); };
  std::size_t inner = 0;
  for (std::size_t axis = 1; axis < tile.size(); ++axis) {
    if (blocks(axis) >= std::min(blocks(inner), kLongEnough)) inner = axis;
  }

  Sweep sweep{{Step{}},
              blocks(inner),
              along(tile[inner], block[inner]),
              along(tile[inner], tile[inner].length - block[inner])};
  for (std::size_t axis = 0; axis < tile.size(); ++axis) {
    if (axis == inner || blocks(axis) == 1) continue;
    std::vector<Step> starts;
    for (const Step& start : sweep.starts) {
      for (int64_t cell = 0; cell < tile[axis].length; cell += block[axis]) {
        const Step step = along(tile[axis], std::min(cell, tile[axis].length - block[axis]));
        starts.push_back({start.out + step.out, start.in + step.in});
      }
    }
    sweep.starts = std::move(starts);
  }
  return sweep;
}

ShuffleProgram make_shuffle_program(const Axes& tile, const Lengths& block, int64_t element_bytes, bool stream) {
  constexpr int64_t kBytes = ShuffleProgram::kBytes;
  Axes block_axes = tile;
  for (std::size_t axis = 0; axis < tile.size(); ++axis) block_axes[axis].length = block[axis];
  std::vector<int64_t> source_of;  // For each byte of the block's output.
  for_each_cell(block_axes, [&](const Offsets& at) {
    for (int64_t byte = 0; byte < element_bytes; ++byte) source_of.push_back(at[kIn] + byte);
  });
  // No load may pass the block's last byte, which could be the tensor's.
  const int64_t last_load = std::ranges::max(source_of) + 1 - kBytes;

  ShuffleProgram program{make_sweep(tile, block), {}};
  for (int64_t done = 0; done < std::ssize(source_of); done += kBytes) {
    auto& [out, sources] = program.results.emplace_back();
    out = std::min(done, std::ssize(source_of) - kBytes);
    std::array<std::pair<int64_t, std::size_t>, kBytes> wanted;
    for (std::size_t byte = 0; byte < wanted.size(); ++byte) wanted[byte] = {source_of[out + byte], byte};
    std::ranges::sort(wanted);
    for (const auto& [in, byte] : wanted) {
      if (sources.empty() || in >= sources.back().in + kBytes) {
        sources.push_back({std::min(in, last_load)});
        sources.back().picks.fill(ShuffleProgram::kNothing);
      }
      sources.back().picks[byte] = static_cast<std::uint8_t>(in - sources.back().in);
    }
  }
  const int64_t block_bytes = std::ssize(source_of);
  const std::size_t sources = program.results[0].sources.size();
  program.is_triple =
      block_bytes == ShuffleProgram::kTriple * kBytes && sources <= ShuffleProgram::kTriple &&
      std::ranges::all_of(program.results, [&](const auto& result) { return result.sources.size() == sources; });
  const Sweep& sweep = program.sweep;
  program.stream = stream && (block_bytes == kBytes || program.is_triple) && sweep.stride.out == block_bytes &&
                   (sweep.last.out + block_bytes) % kLineBytes == 0 &&
                   std::ranges::all_of(sweep.starts, [](const Step& start) { return start.out % kLineBytes == 0; });
  return program;
}

FlushProgram make_flush_program(Axes& tile, int64_t element_bytes, bool stream) {
  FlushProgram program{.run_starts = {},
                       .run_bytes = element_bytes,
                       .stream = stream,
                       .input_lines = lines_read(tile, element_bytes)};
  std::size_t outer = tile.size();
  for (; outer > 0 && (tile[outer - 1].stride[kOut] == program.run_bytes || tile[outer - 1].length == 1); --outer) {
    program.run_bytes *= tile[outer - 1].length;
  }
  const std::span<Axis> outer_axes(tile.data(), outer);
  for_each_cell(outer_axes, [&](const Offsets& at) { program.run_starts.push_back(at[kOut]); });
  // An odd number of lines spreads a column of the buffer over all the cache's sets.
  program.pitch = program.run_bytes + (program.run_bytes % (2 * kLineBytes) == 0 ? kLineBytes : 0);
  make_dense(outer_axes, kOut, program.pitch);
  return program;
}

}  // namespace tilewright::cpu
