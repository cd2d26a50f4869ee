#include "tilewright/softmax.h"
#include "aclnnop/aclnn_logsoftmax.h"
#include "aclnnop/aclnn_logsoftmax_backward.h"
#include "aclnnop/aclnn_softmax.h"
#include "aclnnop/aclnn_softmax_backward.h"
#include "compat/client.h"

namespace tilewright::testing {
namespace {

TEST(CannSoftmax, BothScalesBothWays) {
  for_random_clients(60, [](Client& client) {
    Random& random = client.random;
    const bool is_log = random.one_in(2);
    const std::int64_t rank = random.between(0, 4);
    Dims shape = random.shape(rank, 200);
    if (rank > 0 && random.one_in(8)) shape[0] = 0;
    const std::int64_t axis = rank == 0 ? -1 : random.between(-rank, rank - 1);
    DeviceTensor& x = client.in(random.one_in(4) ? ACL_DOUBLE : client.any_float(), shape);
    DeviceTensor& y = client.out(random.one_in(2) ? x.type : client.any_float(), shape);
    client.check(is_log ? ACLNN(aclnnLogSoftmax) : ACLNN(aclnnSoftmax), {x, axis, y});
    const TensorDesc desc = x.exact().desc();
    const Values expected =
        evaluate(is_log ? plan_log_softmax(desc, {axis}, kReference) : plan_softmax(desc, {axis}, kReference),
                 {x.exact()})[0]
            .values();
    expect_close(y, expected);

    DeviceTensor& result = client.out(client.any_float(), shape);
    result.assign(expected);
    DeviceTensor& grad = client.in(result.type, shape);
    DeviceTensor& dx = client.out(random.one_in(2) ? result.type : client.any_float(), shape);
    client.check(is_log ? ACLNN(aclnnLogSoftmaxBackward) : ACLNN(aclnnSoftmaxBackward), {grad, result, axis, dx});
    const Plan plan = (is_log ? plan_log_softmax_grad : plan_softmax_grad)(desc, desc, {axis}, kReference);
    // No term of the formula is above 2, and the probabilities that weigh its sums come to 1.
    expect_close(dx, evaluate(plan, {result.exact(), grad.exact()})[0].values(), 4);
  });
}

TEST(CannSoftmax, Refusals) {
  for_random_clients(1, [](Client& c) {
    DeviceTensor& x = c.in(ACL_FLOAT, {2, 3});
    DeviceTensor& y = c.out(ACL_FLOAT, {2, 3});
    for (const int dim : {2, -3}) Client::expect_refusal(ACLNN(aclnnSoftmax), {x, dim, y}, "must be -2 to 1");
    Client::expect_refusal(ACLNN(aclnnSoftmax), {x, 0, c.out(ACL_FLOAT, {6})},
                           "out has shape (6), but must have (2, 3)");
    Client::expect_refusal(ACLNN(aclnnLogSoftmax), {c.in(ACL_INT32, {2, 3}), 0, y}, "self is ACL_INT32");
    Client::expect_refusal(ACLNN(aclnnSoftmaxBackward), {c.in(ACL_DOUBLE, {2, 3}), x, 0, y}, "ACL_DOUBLE");
    Client::expect_refusal(ACLNN(aclnnLogSoftmaxBackward), {c.in(ACL_FLOAT, {3, 2}), x, 0, y},
                           "gradOutput has shape");
  });
}

}  // namespace
}  // namespace tilewright::testing
