#include "tilewright/max_pool.h"
#include "aclnnop/aclnn_max_pool.h"
#include "aclnnop/aclnn_max_pool2d_with_indices.h"
#include "aclnnop/aclnn_max_pool2d_with_indices_backward.h"
#include "aclnnop/aclnn_max_pool3d_with_argmax.h"
#include "aclnnop/aclnn_max_pool3d_with_argmax_backward.h"
#include "compat/client.h"

namespace tilewright::testing {
namespace {

Dims without_batch(const Dims& shape, bool drop) { return std::span(shape.begin() + (drop ? 1 : 0), shape.end()); }

void check_both_ways(Client& client, std::size_t axes, bool with_mask, const EntryPoint& forward,
                     const EntryPoint& backward) {
  Random& random = client.random;
  const aclDataType type = client.any_float();
  const bool unbatched = random.one_in(3);
  const bool last = !with_mask && random.one_in(3);
  const aclFormat format = !last ? ACL_FORMAT_ND : axes == 2 ? ACL_FORMAT_NHWC : ACL_FORMAT_NDHWC;
  const bool one_for_all = random.one_in(3);
  Dims shape{unbatched ? 1 : random.between(0, 2)};
  if (!last) shape.push_back(3);
  for (std::size_t axis = 0; axis < axes; ++axis) shape.push_back(random.between(5, 9));
  if (last) shape.push_back(3);
  MaxPoolOptions options{.dilation = {},
                         .ceil_mode = random.one_in(2),
                         .layout = last ? Layout::channels_last : Layout::channels_first,
                         .return_indices = true};
  Dims padding;
  Margins margins;
  const bool default_stride = random.one_in(3);
  for (std::size_t axis = 0; axis < (one_for_all ? 1 : axes); ++axis) {
    options.kernel.push_back(random.between(1, 3));
    if (!default_stride) options.stride.push_back(random.between(1, 3));
    options.dilation.push_back(with_mask ? 1 : random.between(1, 2));
    padding.push_back(random.between(0, options.kernel[axis] / 2));
    margins.push_back({padding[axis], padding[axis]});
  }
  options.padding = Padding(margins);

  DeviceTensor& x = client.in(type, without_batch(shape, unbatched), format);
  const Tensor exact_x(DType::f64, shape, x.values());
  const std::vector<Tensor> pooled = evaluate(plan_max_pool(exact_x.desc(), options, kReference), {exact_x});
  const Dims& full = pooled[0].desc().shape;
  DeviceTensor& y = client.out(type, without_batch(full, unbatched), format);
  const int64_t taps = options.kernel[0] * options.kernel[options.kernel.size() - 1];
  DeviceTensor& indices = with_mask
                              ? client.out(ACL_INT8, {full[0], 3, taps, ((full[2] * full[3] + 15) / 16 + 1) * 32})
                              : client.out(random.pick({ACL_INT32, ACL_INT64}), y.shape(), format);
  const Args windows{client.ints(options.kernel), client.ints(options.stride), client.ints(padding),
                     client.ints(options.dilation), options.ceil_mode};
  const auto around_windows = [&](Args before, const Args& after) {
    before.insert(before.end(), windows.begin(), windows.end());
    before.insert(before.end(), after.begin(), after.end());
    return before;
  };
  client.check(forward, around_windows({x}, {y, indices}));
  expect_values(y, pooled[0].values());
  if (!with_mask) expect_values(indices, pooled[1].values());

  DeviceTensor& grad = client.in(type, y.shape(), format);
  DeviceTensor& dx = client.out(type, x.shape(), format);
  client.check(backward, around_windows({grad, x, indices}, {dx}));
  const Tensor exact_grad(DType::f64, full, grad.values());
  const MaxPoolGradOptions same{options.kernel,   options.stride,    options.padding,
                                options.dilation, options.ceil_mode, options.layout};
  expect_close(dx, evaluate(plan_max_pool_grad(exact_x.desc(), exact_grad.desc(), same, kReference),
                            {exact_x, exact_grad})[0]
                       .values());
}

TEST(CannMaxPool, WithIndicesAndWithMasks) {
  for_random_clients(40, [](Client& client) {
    check_both_ways(client, 2, false, ACLNN(aclnnMaxPool2dWithIndices), ACLNN(aclnnMaxPool2dWithIndicesBackward));
    check_both_ways(client, 2, true, ACLNN(aclnnMaxPool2dWithMask), ACLNN(aclnnMaxPool2dWithMaskBackward));
    check_both_ways(client, 3, false, ACLNN(aclnnMaxPool3dWithArgmax), ACLNN(aclnnMaxPool3dWithArgmaxBackward));
  });
}

TEST(CannMaxPool, OnnxPadsAreTopLeftBottomRight) {
  const std::vector<std::pair<Dims, Padding>> forms{
      {{}, 0}, {{1}, 1}, {{1, 0}, {1, 0}}, {{0, 1, 2, 0}, {{0, 2}, {1, 0}}}};
  for_random_clients(10, [&](Client& client) {
    for (const auto& [pads, padding] : forms) {
      const aclDataType type = client.random.pick(
          {client.any_float(), ACL_INT8, ACL_UINT8, ACL_INT16, ACL_UINT16, ACL_INT32, ACL_INT64});
      const Dims stride = client.random.pick({Dims{}, Dims{2}, Dims{1, 2}});
      const bool ceil_mode = client.random.one_in(2);
      DeviceTensor& x = client.in(type, {2, 3, 6, 7}, ACL_FORMAT_NCHW);
      const MaxPoolOptions options{.kernel = {3, 2},
                                   .stride = stride.empty() ? Dims{1} : stride,
                                   .padding = padding,
                                   .ceil_mode = ceil_mode};
      const Tensor expected = evaluate(plan_max_pool(x.exact().desc(), options, kReference), {x.exact()})[0];
      DeviceTensor& y = client.out(type, expected.desc().shape, ACL_FORMAT_NCHW);
      client.check(ACLNN(aclnnMaxPool), {x, client.ints({3, 2}), client.ints(stride), 0, client.ints(pads),
                                         client.ints(Dims::filled(pads.size(), 1)), ceil_mode, y});
      expect_values(y, expected.values());
    }
  });
}

TEST(CannMaxPool, AMaskOfSingleCellsIsNotRead) {
  for_random_clients(1, [](Client& client) {
    DeviceTensor& grad = client.dense(ACL_FLOAT, {1, 1, 1, 2}, {5, 6});
    DeviceTensor& dx = client.out(ACL_FLOAT, {1, 1, 1, 3});
    aclIntArray* const one = client.ints({1});
    client.check(ACLNN(aclnnMaxPool2dWithMaskBackward),
                 {grad, client.in(ACL_FLOAT, dx.shape()), client.in(ACL_INT8, {1, 1, 1, 64}), one, client.ints({2}),
                  client.ints({0}), one, false, dx});
    expect_values(dx, {5, 0, 6});
  });
}

TEST(CannMaxPool, Refusals) {
  for_random_clients(1, [](Client& c) {
    DeviceTensor& x = c.in(ACL_FLOAT, {1, 2, 4, 4});
    DeviceTensor& y = c.out(ACL_FLOAT, {1, 2, 2, 2});
    const Args good{x, c.ints({2}), c.ints({}), c.ints({0}), c.ints({1}), false, y, c.out(ACL_INT32, y.shape())};
    const EntryPoint indices = ACLNN(aclnnMaxPool2dWithIndices);
    c.check(indices, good);
    Client::expect_refusal(indices, with(good, 0, c.in(ACL_DOUBLE, x.shape())), "self is ACL_DOUBLE");
    Client::expect_refusal(indices, with(good, 0, c.in(ACL_FLOAT, {4, 4})), "3 to 4 axes");
    Client::expect_refusal(indices, with(good, 1, c.ints({2, 2, 2})), "length must be 1 or 2");
    Client::expect_refusal(indices, with(good, 1, c.ints({0})), "kernel");
    Client::expect_refusal(indices, with(good, 2, c.ints({0})), "stride");
    Client::expect_refusal(indices, with(good, 3, c.ints({2})), "half of kernelSize");
    Client::expect_refusal(indices, with(good, 6, c.out(ACL_FLOAT16, y.shape())), "out is ACL_FLOAT16");
    Client::expect_refusal(indices, with(good, 6, c.out(ACL_FLOAT, y.shape(), ACL_FORMAT_NHWC)), "where self has");

    const Args masked = with(good, 7, c.out(ACL_INT8, {1, 2, 4, 64}));
    const EntryPoint mask = ACLNN(aclnnMaxPool2dWithMask);
    c.check(mask, masked);
    Client::expect_refusal(mask, with(masked, 4, c.ints({2})), "must be 1 with a mask");
    Client::expect_refusal(mask, with(masked, 0, c.in(ACL_FLOAT, x.shape(), ACL_FORMAT_NHWC)), "channels first");

    const Args onnx{x, c.ints({2}), c.ints({2}), 0, c.ints({}), c.ints({}), 0, y};
    c.check(ACLNN(aclnnMaxPool), onnx);
    Client::expect_refusal(ACLNN(aclnnMaxPool), with(onnx, 3, 1), "autoPad");
    Client::expect_refusal(ACLNN(aclnnMaxPool), with(onnx, 4, c.ints({1, 0, 2, 0})), "must sum to");
    Client::expect_refusal(ACLNN(aclnnMaxPool), with(onnx, 5, c.ints({1, 2})), "dilations");
  });
}

}  // namespace
}  // namespace tilewright::testing
