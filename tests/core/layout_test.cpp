#include "core/layout.h"

#include <set>

#include "core/axes.h"
#include "support/plans.h"

namespace tilewright::testing {
namespace {

TEST(Layout, ResultsKeepTheMemoryOrder) {
  const auto order_of = [](const Dims& shape, const Dims& strides) {
    return dense_in_order_of({DType::f16, shape, strides}, DType::f32).strides;
  };
  EXPECT_EQ(order_of({2, 3, 4, 5}, {120, 1, 30, -6}), (Dims{60, 1, 15, 3}));
  EXPECT_EQ(order_of({2, 3, 4}, {4, 0, 1}), (Dims{12, 4, 1}));
}

TEST(Layout, NoOverlapGoesUnnoticed) {
  for_random_cases(2000, [](Random& random) {
    const Dims shape{random.between(1, 4), random.between(1, 4), random.between(1, 4)};
    const Tensor tensor(
        TensorDesc{DType::u8, shape, {random.between(-9, 9), random.between(-9, 9), random.between(-9, 9)}});
    const std::vector<std::byte*> elements = tensor.elements();
    const bool overlaps = std::set(elements.begin(), elements.end()).size() < elements.size();
    EXPECT_TRUE(!overlaps || may_overlap_itself(tensor.desc()));
    EXPECT_FALSE(may_overlap_itself({DType::u8, shape, random_strides(random, shape, Role::output)}));
  });
}

TEST(Layout, UnusedStridesDoNotCount) {
  EXPECT_EQ(TensorDesc(DType::f32, {1, 3}, {77, 1}), TensorDesc(DType::f32, {1, 3}));
  EXPECT_EQ(TensorDesc(DType::f32, {0, 3}, {5, 9}), TensorDesc(DType::f32, {0, 3}));
  EXPECT_NE(TensorDesc(DType::f32, {2, 3}, {4, 1}), TensorDesc(DType::f32, {2, 3}));
  EXPECT_NE(TensorDesc::opaque(3, {2}), TensorDesc::opaque(4, {2}));
}

TEST(Axes, NeighboursMergeOnlyIfEveryOperandAgrees) {
  EXPECT_EQ(simplified({{4, {1, 2}}, {1, {99, 99}}, {3, {4, 8}}}), (Axes{{12, {1, 2}}}));
  EXPECT_EQ(simplified({{3, {4, 1}}, {4, {1, 3}}}), (Axes{{3, {4, 1}}, {4, {1, 3}}}));
}

}  // namespace
}  // namespace tilewright::testing
