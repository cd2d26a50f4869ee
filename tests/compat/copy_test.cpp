#include "aclnnop/aclnn_channel_shuffle.h"
#include "aclnnop/aclnn_expand.h"
#include "aclnnop/aclnn_permute.h"
#include "compat/client.h"
#include "tilewright/broadcast.h"
#include "tilewright/transpose.h"

namespace tilewright::testing {
namespace {

TEST(CannCopy, Expand) {
  for_random_clients(20, [](Client& client) {
    const aclDataType type =
        client.random.pick({client.any_float(), ACL_INT8, ACL_UINT8, ACL_INT32, ACL_INT64, ACL_BOOL});
    const Dims shape{client.random.between(0, 3), 4, 5, 3};
    DeviceTensor& x = client.in(type, {4, 1, 3});
    DeviceTensor& y = client.out(type, shape);
    client.check(ACLNN(aclnnExpand), {x, client.ints(shape), y});
    expect_values(y, evaluate(plan_broadcast_to(x.exact().desc(), {shape}, kReference), {x.exact()})[0].values());
  });
}

TEST(CannCopy, Permute) {
  for_random_clients(60, [](Client& client) {
    Random& random = client.random;
    const aclDataType type =
        random.pick({client.any_float(), ACL_DOUBLE, ACL_INT16, ACL_UINT32, ACL_UINT64, ACL_BOOL, ACL_COMPLEX64,
                     ACL_COMPLEX128, ACL_HIFLOAT8, ACL_FLOAT8_E5M2, ACL_FLOAT8_E4M3FN, ACL_FLOAT8_E8M0});
    const std::int64_t rank = random.between(0, 8);
    DeviceTensor& x = client.in(type, random.shape(rank, 300));
    Dims axes = random.permutation(rank);
    const Tensor expected = evaluate(plan_transpose(x.exact().desc(), {axes}, kReference), {x.exact()})[0];
    for (std::int64_t& axis : axes) axis -= random.one_in(2) ? rank : 0;
    DeviceTensor& y = client.out(type, expected.desc().shape);
    client.check(ACLNN(aclnnPermute), {x, client.ints(axes), y});
    expect_values(y, expected.values());
  });
}

TEST(CannCopy, ChannelShuffle) {
  constexpr std::array kSources{0, 3, 1, 4, 2, 5};
  for_random_clients(20, [&](Client& client) {
    DeviceTensor& x = client.in(client.random.pick({client.any_float(), ACL_DOUBLE, ACL_INT8}), {2, 6, 5});
    DeviceTensor& y = client.out(x.type, x.shape());
    client.check(ACLNN(aclnnChannelShuffle), {x, 2, y});
    const Values given = x.values();
    Values expected(given.size());
    for (std::size_t i = 0; i < given.size(); ++i)
      expected[i] = given[i / 30 * 30 + kSources[i / 5 % 6] * 5 + i % 5];
    expect_values(y, expected);
  });
}

TEST(CannCopy, Refusals) {
  for_random_clients(1, [](Client& c) {
    DeviceTensor& x = c.in(ACL_FLOAT, {2, 4, 3});
    DeviceTensor& y = c.out(ACL_FLOAT, x.shape());
    Client::expect_refusal(ACLNN(aclnnExpand), {x, c.ints({2, -1, 3}), y}, "the shape of out");
    Client::expect_refusal(ACLNN(aclnnExpand), {c.in(ACL_FLOAT, {2}), c.ints(y.shape()), y}, "shape");
    Client::expect_refusal(ACLNN(aclnnExpand), {c.in(ACL_INT16, {1}), c.ints({2}), c.out(ACL_INT16, {2})},
                           "ACL_INT16");
    Client::expect_refusal(ACLNN(aclnnPermute), {x, c.ints({}), y}, "length must be 3");
    Client::expect_refusal(ACLNN(aclnnPermute), {x, c.ints({0, 1, 1}), y}, "perm");
    DeviceTensor& nine = c.in(ACL_FLOAT, Dims::filled(9, 1));
    Client::expect_refusal(ACLNN(aclnnPermute), {nine, c.ints(c.random.permutation(9)), nine}, "at most 8");
    for (const int groups : {0, -2, 3})
      Client::expect_refusal(ACLNN(aclnnChannelShuffle), {x, groups, y}, "groups");
    Client::expect_refusal(ACLNN(aclnnChannelShuffle), {c.in(ACL_FLOAT, {2, 4}), 2, c.out(ACL_FLOAT, {2, 4})},
                           "3 to 7");
  });
}

}  // namespace
}  // namespace tilewright::testing
