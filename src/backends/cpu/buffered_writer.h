#pragma once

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
    if (out != out_ + (end_ - begin_)) {
      drain();
      out_ = out;
      begin_ = end_ = (kLineBytes - bytes_to_line_start(out)) % kLineBytes;
    }
    return buffer_.data() + end_;
  }

  /// While it streams, it fetches the input named by `ahead`, so that memory is read and written at once.
  void close(int64_t bytes, Prefetch ahead = {}) {
    end_ += bytes;
    if (stream_run_ == nullptr) return drain();
    const int64_t whole = round_down(end_, kLineBytes);
    if (whole == 0) return;
    stream_run_(buffer_.data() + begin_, out_, whole - begin_, ahead);
    std::memcpy(buffer_.data(), buffer_.data() + whole, kLineBytes);
    out_ += whole - begin_;
    begin_ = 0;
    end_ -= whole;
  }

 private:
  void drain() {
    if (end_ > begin_) std::memcpy(out_, buffer_.data() + begin_, end_ - begin_);
    out_ = nullptr;
    begin_ = end_ = 0;
  }

  // The bytes from begin_ to end_ are still to go to out_, and lie in their line as they will there.
  alignas(kLineBytes) std::array<std::byte, kCapacity + 2 * kLineBytes> buffer_;
  std::byte* out_ = nullptr;
  int64_t begin_ = 0;
  int64_t end_ = 0;
  decltype(CopyKernels::stream_run) stream_run_;
};

}  // namespace tilewright::cpu
