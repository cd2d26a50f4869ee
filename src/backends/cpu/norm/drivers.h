// What happens to a batch of groups in each direction, however a strategy has cut them.
#pragma once

#include <memory>

#include "backends/cpu/lines/tiling.h"
#include "backends/cpu/norm/kernels.h"
#include "ops/norm.h"
#include "plan/kernel.h"

namespace tilewright::cpu {

/// A job's lines are the problem's channels or groups, through all the images.
struct GroupLines {
  LinesAre are = LinesAre::channels;
  LineJob job;
  LineTiling tiling;
};

/// The parts of a job that depend on the direction.
LineJob start_job(const NormProblem& problem);
LineJob start_job(const GroupNormGradProblem& problem);

std::unique_ptr<Kernel> build_driver(const NormProblem& problem, const GroupLines& lines, const Target& target);
/// If lines are groups, a batch has whole images, is not split, and does not depend on the cores.
std::unique_ptr<Kernel> build_driver(const GroupNormGradProblem& problem, const GroupLines& lines,
                                     const Target& target);

/// If lines are groups, the terms of dweight and dbias from this many images may be added plainly.
inline constexpr int64_t kImagesInChain = 64;

}  // namespace tilewright::cpu
