#pragma once

#include <memory>

#include "backends/cpu/matmul/tiled_matmul.h"

namespace tilewright::cpu {

/// Which of the FewRowsKernels.
enum class FewRowsForm : bool { axpy, dot };

std::unique_ptr<Kernel> build_few_rows(const MatmulProblem& problem, const OrientedMatmul& gemm, FewRowsForm form,
                                       const Target& target);
std::unique_ptr<Kernel> build_packed_panels(const MatmulProblem& problem, const Target& target);

// About how many cycles one product of the batch takes on one core, with its operands in cache.
double few_rows_cycles(const OrientedMatmul& gemm, FewRowsForm form, const Target& target);
double packed_panels_cycles(const OrientedMatmul& gemm, const Target& target);

}  // namespace tilewright::cpu
