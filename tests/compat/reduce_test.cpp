#include <limits>

#include "aclnnop/aclnn_linalg_vector_norm.h"
#include "aclnnop/aclnn_norm.h"
#include "compat/client.h"
#include "tilewright/reduce.h"

namespace tilewright::testing {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

TEST(CannNorm, EveryKindOfOrder) {
  for_random_clients(60, [](Client& client) {
    Random& random = client.random;
    const LpNormOptions options{random.pick({0.0, 1.0, 2.0, 3.5, -1.0, kInfinity, -kInfinity}),
                                random.pick({Dims{}, Dims{0}, Dims{-1, 0}, Dims{1, 2, 0}}), random.one_in(2)};
    DeviceTensor& x = client.in(client.any_float(), {3, 4, 5});
    const Tensor expected = evaluate(plan_lp_norm(x.exact().desc(), options, kReference), {x.exact()})[0];
    const Dims shape = expected.desc().rank() == 0 && random.one_in(2) ? Dims{1} : expected.desc().shape;
    DeviceTensor& y = client.out(x.type, shape);
    client.check(ACLNN(aclnnNorm), {x, client.scalar(options.p), client.ints(options.axes), options.keepdims, y});
    expect_close(y, expected.values());
    DeviceTensor& z = client.out(random.pick({x.type, ACL_FLOAT}), shape);
    client.check(ACLNN(aclnnLinalgVectorNorm),
                 {x, client.scalar(options.p), client.ints(options.axes), options.keepdims, z.type, z});
    expect_close(z, expected.values());
  });
}

TEST(CannNorm, NothingGivesZeros) {
  for_random_clients(1, [](Client& client) {
    for (const double p : {2.0, -1.0, kInfinity}) {
      DeviceTensor& y = client.out(ACL_FLOAT, {3});
      client.check(ACLNN(aclnnNorm), {client.in(ACL_FLOAT, {3, 0}), client.scalar(p), client.ints({1}), false, y});
      expect_values(y, {0, 0, 0});
    }
  });
}

TEST(CannNorm, Refusals) {
  for_random_clients(1, [](Client& c) {
    const EntryPoint entry = ACLNN(aclnnLinalgVectorNorm);
    const Args good{c.in(ACL_FLOAT16, {2, 3}), c.scalar(2), c.ints({1}), false, ACL_FLOAT, c.out(ACL_FLOAT, {2})};
    c.check(entry, good);
    Client::expect_refusal(entry, with(good, 2, c.ints({1, -1})), "twice");
    Client::expect_refusal(entry, with(good, 2, c.ints({2})), "an entry of dims is 2");
    Client::expect_refusal(entry, with(good, 4, ACL_FLOAT16), "dtype is ACL_FLOAT16");
    Client::expect_refusal(entry, with(with(good, 4, ACL_BF16), 5, c.out(ACL_BF16, {2})), "out is ACL_BF16");
  });
}

}  // namespace
}  // namespace tilewright::testing
