#include "tilewright/pad.h"
#include "aclnnop/aclnn_circular_pad2d.h"
#include "aclnnop/aclnn_circular_pad2d_backward.h"
#include "aclnnop/aclnn_circular_pad3d.h"
#include "aclnnop/aclnn_circular_pad3d_backward.h"
#include "aclnnop/aclnn_constant_pad_nd.h"
#include "aclnnop/aclnn_pad2d_backward.h"
#include "aclnnop/aclnn_reflection_pad1d.h"
#include "aclnnop/aclnn_reflection_pad1d_backward.h"
#include "aclnnop/aclnn_reflection_pad2d.h"
#include "aclnnop/aclnn_reflection_pad3d.h"
#include "aclnnop/aclnn_reflection_pad3d_backward.h"
#include "aclnnop/aclnn_replication_pad1d.h"
#include "aclnnop/aclnn_replication_pad1d_backward.h"
#include "aclnnop/aclnn_replication_pad2d.h"
#include "aclnnop/aclnn_replication_pad3d.h"
#include "aclnnop/aclnn_replication_pad3d_backward.h"
#include "compat/client.h"

namespace tilewright::testing {
namespace {

struct Form {
  PadMode mode;
  std::size_t axes;
  EntryPoint forward;
  EntryPoint backward;
};

std::vector<Form> forms() {
  return {{PadMode::reflect, 1, ACLNN(aclnnReflectionPad1d), ACLNN(aclnnReflectionPad1dBackward)},
          {PadMode::reflect, 2, ACLNN(aclnnReflectionPad2d), ACLNN(aclnnReflectionPad2dBackward)},
          {PadMode::reflect, 3, ACLNN(aclnnReflectionPad3d), ACLNN(aclnnReflectionPad3dBackward)},
          {PadMode::edge, 1, ACLNN(aclnnReplicationPad1d), ACLNN(aclnnReplicationPad1dBackward)},
          {PadMode::edge, 2, ACLNN(aclnnReplicationPad2d), ACLNN(aclnnReplicationPad2dBackward)},
          {PadMode::edge, 3, ACLNN(aclnnReplicationPad3d), ACLNN(aclnnReplicationPad3dBackward)},
          {PadMode::circular, 2, ACLNN(aclnnCircularPad2d), ACLNN(aclnnCircularPad2dBackward)},
          {PadMode::circular, 3, ACLNN(aclnnCircularPad3d), ACLNN(aclnnCircularPad3dBackward)}};
}

void check_both_ways(Client& client, const Form& form) {
  Random& random = client.random;
  Dims shape = random.one_in(2) ? Dims{random.between(0, 2), 2} : Dims{3};
  Margins margins(shape.size());
  std::vector<std::int64_t> last_axis_first;
  for (std::size_t axis = 0; axis < form.axes; ++axis) {
    shape.push_back(random.between(3, 5));
    margins.push_back({random.between(-1, 2), random.between(-1, 2)});
    last_axis_first.insert(last_axis_first.begin(), {margins.back().before, margins.back().after});
  }
  aclIntArray* const padding = client.ints(last_axis_first);
  const bool is_circular = form.mode == PadMode::circular;
  DeviceTensor& x = client.in(
      is_circular ? client.any_float() : random.pick({client.any_float(), ACL_DOUBLE, ACL_COMPLEX128}), shape);
  const Tensor padded = evaluate(plan_pad(x.exact().desc(), {margins, form.mode}, kReference), {x.exact()})[0];
  DeviceTensor& y = client.out(x.type, padded.desc().shape);
  client.check(form.forward, {x, padding, y});
  expect_values(y, padded.values());

  DeviceTensor& grad = client.in(x.type, y.shape());
  DeviceTensor& dx = client.out(x.type, shape);
  client.check(form.backward, {grad, x, padding, dx});
  expect_close(
      dx,
      evaluate(plan_pad_grad(grad.exact().desc(), {margins, form.mode}, kReference), {grad.exact()})[0].values());
}

TEST(CannPad, MirrorEdgeAndCircle) {
  for_random_clients(10, [](Client& client) {
    for (const Form& form : forms()) check_both_ways(client, form);
  });
}

TEST(CannPad, Constant) {
  for_random_clients(40, [](Client& client) {
    const aclDataType type = client.random.pick(
        {client.any_float(), ACL_DOUBLE, ACL_INT8, ACL_UINT64, ACL_COMPLEX64, ACL_FLOAT8_E4M3FN});
    const bool is_integer = type == ACL_INT8 || type == ACL_UINT64;
    DeviceTensor& x = client.in(type, {2, 4, 3});
    DeviceTensor& y = client.out(type, {2, 6, 4});
    client.check(ACLNN(aclnnConstantPadNd), {x, client.ints({1, 0, -1, 3}), client.scalar(2.5), y});
    const PadOptions options{.pads = {{0, 0}, {-1, 3}, {1, 0}}, .value = is_integer ? 2.0 : 2.5};
    expect_values(y, evaluate(plan_pad(x.exact().desc(), options, kReference), {x.exact()})[0].values());
  });
}

TEST(CannPad, ConstantsOfTheTypesThatAreOnlyMoved) {
  struct Case {
    aclDataType type;
    double value;
    double byte;
  };
  for_random_clients(1, [](Client& client) {
    for (const auto [type, value, byte] : {Case{ACL_FLOAT8_E8M0, 0, 0},
                                           {ACL_FLOAT8_E8M0, 4, 129},
                                           {ACL_FLOAT4_E2M1, 0, 0},
                                           {ACL_FLOAT4_E2M1, 3, 0x55},
                                           {ACL_FLOAT4_E2M1, 5, 0x66},
                                           {ACL_FLOAT4_E2M1, -100, 0xFF},
                                           {ACL_FLOAT4_E1M2, 0.75, 0x33}}) {
      const std::int64_t per_byte = type == ACL_FLOAT8_E8M0 ? 1 : 2;
      const auto as_type = [&, element = type](const DeviceTensor& bytes) {
        const Dims shape{2, bytes.shape()[1] * per_byte};
        EXPECT_EQ(aclInitTensor(bytes.handle, shape.data(), 2, element, nullptr, 0, ACL_FORMAT_ND, nullptr, 0,
                                bytes.block),
                  OK);
        return bytes.handle;
      };
      const DeviceTensor& y = client.dense(ACL_UINT8, {2, 2});
      const Args arguments{as_type(client.dense(ACL_UINT8, {2, 1}, {0x12, 0x34})), client.ints({per_byte, 0}),
                           client.scalar(value), as_type(y)};
      client.check(ACLNN(aclnnConstantPadNd), arguments);
      expect_values(y, {byte, 0x12, byte, 0x34});
      if (per_byte == 2)
        Client::expect_refusal(ACLNN(aclnnConstantPadNd), with(arguments, 1, client.ints({1, 1})), "even");
    }
  });
}

TEST(CannPad, Refusals) {
  for_random_clients(1, [](Client& c) {
    DeviceTensor& x = c.in(ACL_FLOAT, {2, 3, 3});
    DeviceTensor& y = c.out(ACL_FLOAT, {2, 3, 6});
    aclIntArray* const whole_axis = c.ints({3, 0, 0, 0});
    c.check(ACLNN(aclnnReplicationPad2d), {x, whole_axis, y});
    Client::expect_refusal(ACLNN(aclnnReflectionPad2d), {x, whole_axis, y}, "less than the axes");
    Client::expect_refusal(ACLNN(aclnnCircularPad2d), {x, whole_axis, y}, "less than the axes");
    Client::expect_refusal(ACLNN(aclnnReplicationPad1d), {x, whole_axis, y}, "length must be 2");
    Client::expect_refusal(ACLNN(aclnnReplicationPad3d), {x, c.ints(Dims::filled(6, 0)), y}, "4 to 5 axes");
    Client::expect_refusal(ACLNN(aclnnReplicationPad2d), {c.in(ACL_FLOAT, {0, 3, 3}), whole_axis, y}, "batch axis");
    Client::expect_refusal(ACLNN(aclnnCircularPad2d), {c.in(ACL_INT64, x.shape()), whole_axis, y}, "ACL_INT64");
    Client::expect_refusal(ACLNN(aclnnReplicationPad2dBackward), {x, x, whole_axis, c.out(ACL_FLOAT, x.shape())},
                           "gradOutput has shape");
    for (const Dims& pads : {Dims{3}, Dims::filled(8, 0)})
      Client::expect_refusal(ACLNN(aclnnConstantPadNd), {x, c.ints(pads), c.scalar(0), y}, "at most one pair");
    Client::expect_refusal(ACLNN(aclnnConstantPadNd), {x, c.ints({-2, -2}), c.scalar(0), y}, "crop");
  });
}

}  // namespace
}  // namespace tilewright::testing
