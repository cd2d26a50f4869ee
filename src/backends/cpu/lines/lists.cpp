#include "backends/cpu/lines/lists.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "backends/cpu/dispatch.h"
#include "backends/cpu/streaming.h"
#include "core/scalar.h"

namespace tilewright::cpu {
namespace {

// Entries that are not adjacent pass through the stack, this many at a time.
constexpr int64_t kGathered = 128;
using Gathered = std::array<double, kGathered>;

void move_entries(const std::byte* from, int64_t from_step, std::byte* to, int64_t to_step, int64_t count,
                  int64_t bytes) {
  const auto move = [&](auto size) {
    for (int64_t i = 0; i < count; ++i) std::memcpy(to + i * to_step, from + i * from_step, size);
  };
  if (bytes == 2) return move(std::integral_constant<std::size_t, 2>());
  bytes == 4 ? move(std::integral_constant<std::size_t, 4>()) : move(std::integral_constant<std::size_t, 8>());
}

class Constants final : public Kernel {
 public:
  explicit Constants(std::vector<ConstantOutput> outputs) : outputs_(std::move(outputs)) {
    for (const ConstantOutput& output : outputs_) {
      const DType dtype = output.entries.dtype();
      elements_.push_back(to_element("", "", output.value, {dtype, {}}));
      elements_.back().resize(size_of(dtype));
    }
  }

  void run(const Launch& launch) const override {
    for (std::size_t i = 0; i < outputs_.size(); ++i) {
      for (int64_t entry = 0; entry < outputs_[i].count; ++entry) {
        std::ranges::copy(elements_[i], launch.output(outputs_[i].output) + outputs_[i].entries.offset(entry));
      }
    }
  }

 private:
  std::vector<ConstantOutput> outputs_;
  std::vector<Scalar::Bytes> elements_;
};

}  // namespace

List::List(Strided entries, DType sums, const Target& target)
    : entries_(std::move(entries)),
      stored_bytes_(size_of(entries_.dtype())),
      sum_bytes_(size_of(sums)),
      widen_(kernels_for<ListKernels>(target).widen(entries_.dtype(), sums)),
      narrow_(kernels_for<ListKernels>(target).narrow(entries_.dtype(), sums)) {}

/// Calls move(offset in the tensor, offset in the array, count).
template <class Move>
void List::for_each_run(Range entries, Move move) const {
  for (int64_t entry = entries.first; entry < entries.end();) {
    int64_t count = std::min(entries.end() - entry, entries_.run(entry));
    if (entries_.step() != stored_bytes_) count = std::min(count, kGathered);
    move(entries_.offset(entry), (entry - entries.first) * sum_bytes_, count);
    entry += count;
  }
}

void List::read(const std::byte* tensor, Range entries, std::byte* array) const {
  for_each_run(entries, [&](int64_t from, int64_t to, int64_t count) {
    if (entries_.step() == stored_bytes_) return widen_(tensor + from, array + to, count);
    Gathered gathered;
    auto* const buffer = reinterpret_cast<std::byte*>(gathered.data());
    move_entries(tensor + from, entries_.step(), buffer, stored_bytes_, count, stored_bytes_);
    widen_(buffer, array + to, count);
  });
}

void List::write(const std::byte* array, Range entries, std::byte* tensor) const {
  for_each_run(entries, [&](int64_t to, int64_t from, int64_t count) {
    if (entries_.step() == stored_bytes_) return narrow_(array + from, tensor + to, count);
    Gathered gathered;
    auto* const buffer = reinterpret_cast<std::byte*>(gathered.data());
    narrow_(array + from, buffer, count);
    move_entries(buffer, stored_bytes_, tensor + to, entries_.step(), count, stored_bytes_);
  });
}

void fill_array(std::byte* array, DType sums, int64_t count, double value) {
  if (sums == DType::f64) {
    std::fill_n(reinterpret_cast<double*>(array), count, value);
  } else {
    std::fill_n(reinterpret_cast<float*>(array), count, static_cast<float>(value));
  }
}

int64_t array_pitch(DType sums, int64_t count) {
  // An odd number of lines keeps the arrays out of each other's cache sets.
  return ((ceil_div(count * size_of(sums), kLineBytes) + 1) | 1) * kLineBytes;
}

std::unique_ptr<Kernel> build_constants(std::vector<ConstantOutput> outputs) {
  return std::make_unique<Constants>(std::move(outputs));
}

}  // namespace tilewright::cpu
