#pragma once

#include <algorithm>
#include <array>
#include <cstring>

#include "backends/cpu/copy/programs.h"
#include "backends/cpu/streaming.h"

namespace tilewright::cpu {

/// Lets a kernel put its output together in the first cache, piece by piece, with stores of any alignment that may
/// run past the piece. Adjacent pieces are streamed out as whole lines, wherever they were cut.
class BufferedWriter {
 public:
  static constexpr int64_t kCapacity = 8192;

  BufferedWriter(const CopyKernels& kernels, bool stream) : stream_run_(stream ? kernels.stream_run : nullptr) {}
  BufferedWriter(const BufferedWriter&) = delete;
  BufferedWriter& operator=(const BufferedWriter&) = delete;
  ~BufferedWriter() {
    drain();
    if (stream_run_ != nullptr) finish_streaming();
  }

  /// Where to put a piece of up to kCapacity bytes that belongs at `out`. A line beyond it is spare.
  std::byte* open(std::byte* out) {
    if (out != unwritten_.out + (end_ - unwritten_.buffer)) {
      drain();
      unwritten_ = {buffer_.data() + (kLineBytes - bytes_to_line_start(out)) % kLineBytes, out};
      end_ = unwritten_.buffer;
    }
    return end_;
  }

  /// For a kernel that streams some of the open piece itself. Null unless the writer streams.
  Unwritten* unwritten() { return stream_run_ != nullptr ? &unwritten_ : nullptr; }

  /// While it streams, it fetches the input named by `ahead`, so that memory is read and written at once.
  void close(int64_t bytes, Prefetch ahead = {}) {
    end_ += bytes;
    if (stream_run_ == nullptr) return drain();
    const int64_t whole = round_down(end_ - buffer_.data(), kLineBytes);
    if (whole == 0) return;
    const int64_t count = buffer_.data() + whole - unwritten_.buffer;
    if (count > 0) stream_run_(unwritten_.buffer, unwritten_.out, count, ahead);
    std::memcpy(buffer_.data(), buffer_.data() + whole, kLineBytes);
    unwritten_ = {buffer_.data(), unwritten_.out + count};
    end_ -= whole;
  }

  /// Streams a piece of any length that is already whole. Only its ends go through the buffer.
  void stream(const std::byte* from, std::byte* out, int64_t bytes, Prefetch ahead = {}) {
    const auto append = [&](int64_t first, int64_t count) {
      if (count == 0) return;
      std::memcpy(open(out + first), from + first, count);
      close(count);
    };
    const int64_t head = std::min(bytes_to_line_start(out), bytes);
    const int64_t lines = round_down(bytes - head, kLineBytes);
    append(0, head);
    stream_run_(from + head, out + head, lines, ahead);
    append(head + lines, bytes - head - lines);
  }

 private:
  void drain() {
    if (end_ > unwritten_.buffer) std::memcpy(unwritten_.out, unwritten_.buffer, end_ - unwritten_.buffer);
    unwritten_ = {end_, nullptr};
  }

  alignas(kLineBytes) std::array<std::byte, kCapacity + 2 * kLineBytes> buffer_;
  std::byte* end_ = buffer_.data();
  Unwritten unwritten_{end_, nullptr};
  decltype(CopyKernels::stream_run) stream_run_;
};

}  // namespace tilewright::cpu
