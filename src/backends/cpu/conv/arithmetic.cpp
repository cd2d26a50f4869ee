#include "backends/cpu/conv/arithmetic.h"

#include "backends/cpu/dispatch.h"

namespace tilewright::cpu {
namespace {

bool has_quads(const Target& target) {
  switch (target.isa) {
    case InstructionSet::avx2: return target.extensions.avx_vnni;
    case InstructionSet::avx512: return target.extensions.avx512_vnni;
    case InstructionSet::neon: return target.extensions.neon_dot;
    default: return false;
  }
}

}  // namespace

ConvertStep cast_between(DType from, DType to, const Target& target) {
  return from == to ? nullptr : kernels_for<CastKernels>(target).find(from, to).steps[0];
}

Arithmetic::Arithmetic(const Convolution& problem, std::int32_t x_zero_point, bool along_channels,
                       const Target& target)
    : sums(problem.sums()),
      word_bytes(size_of(sums)),
      lanes(target.vector_bytes() / word_bytes),
      stored_bytes(size_of(problem.dtype)),
      x_padding(static_cast<std::byte>(x_zero_point)) {
  const ConvKernels& kernels = kernels_for<ConvKernels>(target);
  const DType dtype = problem.dtype;
  if (problem.is_quantized() && !along_channels) {
    type = GemmType::i32;
    x = {nullptr, kernels.widen_bytes(dtype, DType::i32), x_zero_point};
    weight = {nullptr, kernels.widen_bytes(DType::i8, DType::i32)};
  } else if (problem.is_quantized() && has_quads(target)) {
    type = GemmType::i8_quads;
    depth = 4;
    const bool flips = dtype != (target.isa == InstructionSet::neon ? DType::i8 : DType::u8);
    if (flips) x.widen = kernels.flip_signs;
    x_excess = x_padding ^ static_cast<std::byte>(flips ? 0x80 : 0);
    interleave = kernels.i8_to_quads;
  } else if (problem.is_quantized()) {
    type = GemmType::i16_pairs;
    depth = 2;
    x = {nullptr, kernels.widen_bytes(dtype, DType::i16), x_zero_point};
    interleave = kernels.i8_to_pairs;
  } else if (dtype == DType::bf16 && along_channels && target.isa == InstructionSet::avx512 &&
             target.extensions.avx512_bf16) {
    type = GemmType::bf16_pairs;
    depth = 2;
    interleave = kernels.bf16_to_pairs;
  } else {
    type = dtype == DType::f64 ? GemmType::f64 : GemmType::f32;
    x = weight = {cast_between(dtype, sums, target), problem.hf32 ? kernels.round_to_hf32 : nullptr};
  }
}

}  // namespace tilewright::cpu
