// The Problems that the CUDA and Ascend back ends list. One that only the CPU solves need not be here.
#pragma once

namespace tilewright {

struct ActivateProblem;
struct ArgmaxGradProblem;
struct CastProblem;
struct ConvProblem;
struct CopyProblem;
struct FftProblem;
struct GroupNormGradProblem;
struct NormProblem;
struct LpNormGradProblem;
struct MaxPoolGradProblem;
struct MaxPoolProblem;
struct PackedProblem;
struct PadGradProblem;
struct PadProblem;
struct QuantizeProblem;
struct ReduceProblem;
struct SoftmaxProblem;
struct WeightGradProblem;

}  // namespace tilewright
