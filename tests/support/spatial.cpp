#include "support/spatial.h"

#include <limits>

#include "support/calls.h"

namespace tilewright::testing {

SpatialTensor random_spatial_tensor(Random& random, std::int64_t most_elements) {
  const std::int64_t images = random.between(1, 2);
  const std::int64_t channels = random.pick({1, 1, 2, 3, 5, 8, 16, 19, 32, 70, 112});
  SpatialTensor x{random.one_in(2) ? Layout::channels_last : Layout::channels_first,
                  random.shape(random.pick({1, 2, 2, 2, 3}), most_elements / images / channels),
                  {images},
                  {}};
  if (x.layout == Layout::channels_first) x.shape.push_back(channels);
  for (const std::int64_t length : x.lengths) x.shape.push_back(length);
  if (x.layout == Layout::channels_last) x.shape.push_back(channels);
  x.strides =
      random.one_in(2) ? TensorDesc(DType::f32, x.shape).strides : random_strides(random, x.shape, Role::input);
  return x;
}

Values random_cells(Random& random, const Dims& shape) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  Values cells = normal_values(random, TensorDesc(DType::f32, shape).elements());
  for (std::int64_t odd = random.pick({0, 0, 1, 8}); odd > 0; --odd) {
    cells[random.between(0, std::ssize(cells) - 1)] =
        random.pick({kInfinity, -kInfinity, std::numeric_limits<double>::quiet_NaN()});
  }
  return cells;
}

}  // namespace tilewright::testing
