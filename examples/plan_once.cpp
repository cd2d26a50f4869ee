// An inference engine's way: plan and allocate when the model loads, then run without allocating.
#include <tilewright/tilewright.h>

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <iostream>
#include <numeric>
#include <random>
#include <vector>

namespace tw = tilewright;

int main() {
  constexpr std::int64_t kBatch = 4;
  constexpr std::int64_t kVocabulary = 50'000;

  // Planning needs no data. It infers the result's description, and says how much scratch memory a run takes.
  const tw::Plan plan = tw::plan_softmax({tw::DType::f32, {kBatch, kVocabulary}}, {.axis = -1});
  std::cout << plan.explain() << '\n';

  std::vector<float> logits(plan.inputs()[0].elements());
  std::vector<float> probabilities(plan.outputs()[0].elements());
  std::vector<std::byte> workspace(plan.workspace_bytes());
  const tw::TensorView x{logits.data(), plan.inputs()[0]};
  const tw::TensorView y{probabilities.data(), plan.outputs()[0]};

  std::mt19937 random(std::random_device{}());
  std::normal_distribution<float> normal(0, 3);
  double worst = 0;
  for (int step = 0; step < 10; ++step) {
    std::ranges::generate(logits, [&] { return normal(random); });
    plan.run({x}, {y}, {.workspace = workspace});

    for (auto row = probabilities.begin(); row != probabilities.end(); row += kVocabulary) {
      const double error = std::abs(std::accumulate(row, row + kVocabulary, 0.0) - 1);
      if (std::isnan(error) || error > worst) worst = error;
    }
  }
  std::cout << "Every row sums to 1 within " << worst << ".\n";
  return worst < 1e-5 ? 0 : 1;
}
