// The GEMM micro-kernels. Each keeps an mr x nr tile of C in registers, its accumulators, while it adds up at most
// kMaxKc terms of the sum over k. A row of that tile is one to four vectors.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <limits>

#include "backends/cpu/expr/simple_epilogue.h"
#include "core/integers.h"
#include "tilewright/dtype.h"
#include "tilewright/target.h"

namespace tilewright::cpu {

/// What one lane of A or B holds for one step of k: a number, or the two or four small numbers that a dot-product
/// instruction multiplies and adds at once. A lane of C has the same size.
enum class GemmType : std::uint8_t {
  f32,
  f64,
  i32,
  i16_pairs,
  i8_quads,    ///< Needs an extension. On x86, A is unsigned.
  bf16_pairs,  ///< Needs an extension, whose instruction takes subnormal numbers for 0.
  /// Slower than bf16_pairs. It gives the same bits where nothing is subnormal, and the right ones elsewhere.
  bf16_pairs_widened,
};

/// The most terms that a micro-kernel adds in a row. This bounds the rounding error of their sum.
inline constexpr int64_t kMaxKc = 256;

/// A row of the indirection table: the offsets in bytes of one row of A, and of the same row of C.
struct IndirectRow {
  int64_t a;
  int64_t c;
};

/// A stretch of k that is contiguous in both A and B. A convolution has one for each tap, or each row of taps.
struct KSegment {
  int64_t a;      ///< The offset in bytes of its first term, within each row of A.
  int64_t b_row;  ///< The row of the B panel for its first term.
  int64_t count;
};

/// Cache lines that a micro-kernel prefetches on the side, one in each pass of its loop. A PrefetchLister lists
/// them. Each entry is the distance from itself to its line, so that an entry of zero is harmless. Prefetching a
/// null address would instead walk the page tables every time.
struct PrefetchList {
  /// The loop does not look for the end of the list, so this many zeros must follow it.
  static constexpr int64_t kSpare = 2 * kMaxKc;
  static constexpr std::array<std::uintptr_t, kSpare> kNothing{};

  static PrefetchList empty() { return {kNothing.data(), kNothing.data()}; }

  const std::uintptr_t* next;
  const std::uintptr_t* end;
};

/// A MicroGemm's `c_init` for overwriting C. It is as long as the widest row of a panel.
alignas(64) inline constexpr std::array<std::byte, 256> kZeroRow{};

/// What a micro-kernel does to a tile of f32 or f64 while that is in registers, in the order of the members. NaN
/// stays NaN. Each pointer is to the entry for C's first element, has C's type, and may be null.
struct MicroEpilogue {
  const std::byte* column_bias = nullptr;  ///< Contiguous, with an entry for each column.
  const std::byte* row_bias = nullptr;     ///< Contiguous, with an entry for each row.
  const std::byte* residual = nullptr;     ///< With an indirection table, its rows have the offsets of C's.
  int64_t residual_stride = 0;             ///< Otherwise they lie this many bytes apart.
  SimpleEpilogue activation{};             ///< Only its function counts here.
};

/// C += A B, for any number of rows and one panel of B. Offsets and strides are in bytes.
struct MicroGemm {
  /// The step between terms that follow each other without a gap, for which the loop is fastest.
  static constexpr int64_t kDense = std::numeric_limits<int64_t>::min();

  PrefetchList* prefetches = nullptr;  ///< Optional.
  const std::byte* a = nullptr;
  const std::byte* b = nullptr;  ///< The panel, whose rows have nr lanes. They are read whole, whatever `n` is.
  std::byte* c = nullptr;
  const IndirectRow* rows = nullptr;  ///< Without this table, the rows are `a_stride` and `c_stride` apart.
  int64_t m = 0;
  const KSegment* segments = nullptr;  ///< Without these, there is one of `k` terms. The most is kMaxKc in all.
  int64_t segment_count = 0;
  const std::byte* c_init = nullptr;  ///< If given, this row of nr lanes is read in place of each row of C.
  int64_t b_prefetch = 0;             ///< The offset from these rows of B to the rows that the next call will read.
  // From one term to the next. With other steps than the dense ones, `b_prefetch` is not used.
  int64_t a_step = kDense;
  int64_t b_step = kDense;
  int64_t c_prefetch = 0;  ///< If not 0, the offset from each row of C to a row that is to be prefetched.
  int64_t k = 0;
  int64_t a_stride = 0;
  int64_t c_stride = 0;
  /// The columns of C, which must reach into the panel's last vector; 0 stands for nr. Nothing beyond them is
  /// touched, in C or in the epilogue's operands.
  int64_t n = 0;
  const MicroEpilogue* epilogue = nullptr;  ///< Only for the usual micro-kernel, on floats.
  /// If given, the first mr rows pack B here as they read it, and the others read this copy. That needs the usual
  /// micro-kernel on floats, at least mr rows, a `b_step`, a dense A and no segments.
  std::byte* b_copy = nullptr;
};

/// One step of k in a PlaneGemm.
struct PlaneTerm {
  int64_t b;  ///< The offset in bytes of its row of B.
  int64_t a_column;
};

/// C += A B, where A has only a few rows and is the packed operand, and the long rows of B are found by
/// indirection. In a convolution A is the weights, and each row of B and C is a plane of cells.
struct PlaneGemm {
  PrefetchList* prefetches = nullptr;
  const std::byte* b = nullptr;
  const std::byte* a = nullptr;  ///< The panel: columns of mr numbers, one after the other.
  std::byte* c = nullptr;
  int64_t c_stride = 0;
  int64_t n_vectors = 0;
  const PlaneTerm* terms = nullptr;
  int64_t k = 0;
  bool overwrites = true;
};

struct MicroKernels {
  using Gemm = void (*)(const MicroGemm&);
  using GemmOfPlanes = void (*)(const PlaneGemm&);
  /// Adds `terms` to `totals`. Both are whole vectors of floats.
  using Combine = void (*)(std::byte* totals, std::byte* terms, int64_t bytes);

  static constexpr bool has_32_registers(InstructionSet isa) {
    return isa == InstructionSet::avx512 || isa == InstructionSet::neon;
  }
  static constexpr int max_nr_vectors(InstructionSet isa) { return has_32_registers(isa) ? 4 : 2; }
  /// The rows of a micro-tile. Fewer are left over only at the end of a call.
  static constexpr int mr(InstructionSet isa, int64_t nr_vectors) {
    return nr_vectors == max_nr_vectors(isa) ? 6 : 8;
  }
  static constexpr int max_planes(InstructionSet isa) { return has_32_registers(isa) ? 4 : 3; }

  /// The usual micro-kernel, which broadcasts each element of A.
  Gemm (*gemm)(GemmType, int64_t nr_vectors);
  /// A has a vector in place of each element, so that each lane is a GEMM of its own, with one column. The type is
  /// f32, f64 or i32.
  Gemm (*lane_wise)(GemmType);
  /// The type is f32, f64 or i32.
  GemmOfPlanes (*planes)(GemmType, int64_t mr);

  Combine (*add)(DType accumulator);
  /// Adds too, and leaves in `terms` what the addition rounded away.
  Combine (*settle)(DType accumulator);

  template <InstructionSet>
  static const MicroKernels& compiled();
};

}  // namespace tilewright::cpu
