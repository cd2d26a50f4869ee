// Writes the plain runs between the borders, for padding and for its gradient.
#pragma once

#include "backends/cpu/pad/kernels.h"
#include "backends/cpu/simd/bytes.h"

namespace tilewright::cpu::inline TILEWRIGHT_ISA {

// Borders break the patterns that the hardware's prefetchers follow. Half a page ahead did as well as any distance.
inline constexpr int64_t kAhead = 2048;

TILEWRIGHT_INLINE void copy_line(const std::byte* from, std::byte* to) {
  for (int64_t i = 0; i < kLineBytes; i += kVectorBytes) store_bytes(load_bytes(from + i), to + i);
}

/// Copies runs. It keeps its own copy of `streaming`, which a store of bytes cannot be changing.
class RunWriter {
 public:
  TILEWRIGHT_INLINE explicit RunWriter(Unwritten* streaming)
      : streaming_(streaming), next_(streaming != nullptr ? *streaming : Unwritten{}) {}
  RunWriter(const RunWriter&) = delete;
  RunWriter& operator=(const RunWriter&) = delete;
  TILEWRIGHT_INLINE ~RunWriter() {
    if (streaming_ != nullptr) *streaming_ = next_;
  }

  /// Everything before `to` is final.
  TILEWRIGHT_INLINE void write(const std::byte* from, std::byte* to, int64_t bytes) {
    if (bytes < kStreamedRunBytes) return copy_bytes(from, to, bytes);
    copy_line(from, to);
    if (streaming_ == nullptr) {
      // Most plain stores are for data within the caches, where prefetches only take the copy's load slots.
      for (int64_t line = bytes_to_line_start(to); line < bytes - kLineBytes; line += kLineBytes)
        copy_line(from + line, to + line);
    } else {
      // A row's patches read and write its end first.
      stream_lines(from, to, bytes, kAhead + (bytes < kAhead ? bytes : kAhead));
    }
    copy_line(from + bytes - kLineBytes, to + bytes - kLineBytes);
  }

 private:
  /// Streams what is buffered up to the run's first whole line, and then the whole lines.
  TILEWRIGHT_INLINE void stream_lines(const std::byte* from, std::byte* to, int64_t bytes, int64_t ahead) {
    const int64_t head = bytes_to_line_start(to);
    const int64_t lines_end = head + ((bytes - head) & -kLineBytes);
    const int64_t buffered = to + head - next_.buffer;
    std::byte* const out = next_.out + buffered - head;

    prefetch(from, ahead);
    prefetch(from, ahead + lines_end);
    copy_by_lines<true>(next_.buffer, next_.out, buffered);
    for (int64_t line = head; line < lines_end; line += kLineBytes) {
      prefetch(from, ahead + line);
      for (int64_t i = 0; i < kLineBytes; i += kVectorBytes)
        stream_bytes(load_bytes(from + line + i), out + line + i);
    }

    next_ = {to + lines_end, out + lines_end};
  }

  Unwritten* streaming_;
  Unwritten next_;
};

/// The blocks of a pattern: where they are, and where they go.
struct Blocks {
  const std::byte* in;
  int64_t in_step;
  std::byte* out;
  int64_t out_step;
  int64_t count;
};

/// Streams rows that are one long run and whatever patch(from, to) writes. A row's ends are put in the buffer a
/// turn early: loading them at once would wait for the stores, and so for all the streaming stores before them.
TILEWRIGHT_INLINE void stream_rows(const Blocks rows, const PlainRun run, Unwritten& streaming, auto patch) {
  const int64_t ahead = kAhead + (run.bytes < kAhead ? run.bytes : kAhead);
  const auto buffer_ends = [&](const std::byte* from, std::byte* to) TILEWRIGHT_INLINE_LAMBDA {
    patch(from, to);
    copy_line(from + run.in, to + run.out);
    copy_line(from + run.in + run.bytes - kLineBytes, to + run.out + run.bytes - kLineBytes);
  };
  const auto stream_line = [](const std::byte* from, std::byte* to) TILEWRIGHT_INLINE_LAMBDA {
    for (int64_t i = 0; i < kLineBytes; i += kVectorBytes) stream_bytes(load_bytes(from + i), to + i);
  };
  const std::byte* from = rows.in;
  std::byte* to = rows.out;
  auto [buffer, out] = streaming;
  buffer_ends(from, to);
  const int64_t head = bytes_to_line_start(out);
  copy_few<kLineBytes / 2>(buffer, out, head);
  buffer += head;
  out += head;
  for (int64_t left = rows.count; left > 0; --left) {
    const std::byte* source = from + run.in;
    const std::byte* const first = to + run.out;
    if (left > 1) buffer_ends(from += rows.in_step, to += rows.out_step);
    prefetch(source, ahead - kLineBytes);
    prefetch(source, ahead);
    for (; buffer < first; buffer += kLineBytes, out += kLineBytes) stream_line(buffer, out);
    const std::byte* const last = source + run.bytes - kLineBytes;
    for (source += buffer - first; source <= last; source += kLineBytes, buffer += kLineBytes, out += kLineBytes) {
      prefetch(source, ahead);
      stream_line(source, out);
    }
    prefetch(source, ahead);
    prefetch(source, ahead + kLineBytes);
  }
  streaming = {buffer, out};
}

TILEWRIGHT_INLINE bool streams_rows(std::span<const PlainRun> runs, const Unwritten* streaming) {
  return streaming != nullptr && runs.size() == 1 && runs[0].bytes >= kStreamedRunBytes;
}

}  // namespace tilewright::cpu::inline TILEWRIGHT_ISA
