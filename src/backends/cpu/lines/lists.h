// Between the small tensors of an operator, in any type and with any strides, and the arrays that kernels use.
#pragma once

#include <memory>
#include <vector>

#include "backends/cpu/lines/list_kernels.h"
#include "core/strided.h"
#include "plan/kernel.h"

namespace tilewright::cpu {

class List {
 public:
  List(Strided entries, DType sums, const Target& target);

  void read(const std::byte* tensor, Range entries, std::byte* array) const;
  void write(const std::byte* array, Range entries, std::byte* tensor) const;

 private:
  template <class Move>
  void for_each_run(Range entries, Move move) const;

  Strided entries_;
  int64_t stored_bytes_;
  int64_t sum_bytes_;
  ListKernels::Convert widen_;
  ListKernels::Convert narrow_;
};

void fill_array(std::byte* array, DType sums, int64_t count, double value);

/// The bytes that an array of Arrays takes.
int64_t array_pitch(DType sums, int64_t count);

/// For an operator whose input is empty, but whose outputs are not.
struct ConstantOutput {
  std::size_t output = 0;
  Strided entries;
  int64_t count = 0;
  double value = 0;
};
std::unique_ptr<Kernel> build_constants(std::vector<ConstantOutput> outputs);

}  // namespace tilewright::cpu
