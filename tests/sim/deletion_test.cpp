// Correct kernels, from which every synchronisation call is deleted in turn.
#include <map>
#include <set>

#include "sim/harness.h"

namespace tilewright::testing {
namespace {

using enum HardEvent;
constexpr int kTile = 64;
constexpr int kTiles = 6;

/// Leaves out one synchronisation call: one line of a kernel, or a single one of its executions.
class Deleter {
 public:
  bool keeps(std::source_location where = std::source_location::current()) {
    const std::pair call(where.line(), executions[{GetBlockIdx(), ASCEND_IS_AIC, where.line()}]++);
    calls.insert(call);
    return deleted.first != call.first || (deleted.second != kEvery && deleted.second != call.second);
  }

  static constexpr int kEvery = -1;
  std::pair<unsigned, int> deleted{};
  std::set<std::pair<unsigned, int>> calls;
  std::map<std::tuple<int64_t, bool, unsigned>, int> executions;
};

#define SYNC(...)                     \
  do {                                \
    if (deleter.keeps()) __VA_ARGS__; \
  } while (false)

struct Data {
  Global<float> x{counting(2 * kTiles * kTile)};
  Global<float> y{2 * kTiles * kTile};
  Global<float> workspace{2 * kTiles * kTile};
};
using Kernel = void (*)(Deleter&, const Data&);

int64_t start_of(int tile) { return (GetBlockIdx() * kTiles + tile) * kTile; }

void with_queues(Deleter& deleter, const Data& data) {
  TPipe pipe;
  TQue<TPosition::VECIN, 2> in;
  TQue<TPosition::VECOUT, 2> out;
  pipe.InitBuffer(in, 2, kTile * 4);
  pipe.InitBuffer(out, 2, kTile * 4);
  for (int tile = 0; tile < kTiles; ++tile) {
    LocalTensor<float> x = in.AllocTensor<float>();
    DataCopy(x, data.x[start_of(tile)], kTile);
    SYNC(in.EnQue(x));
    SYNC(x = in.DeQue<float>());
    LocalTensor<float> y = out.AllocTensor<float>();
    Adds(y, x, 0.5, kTile);
    SYNC(PipeBarrier<PIPE_V>());
    Adds(y, y, 0.5, kTile);
    SYNC(in.FreeTensor(x));
    SYNC(out.EnQue(y));
    SYNC(y = out.DeQue<float>());
    DataCopy(data.y[start_of(tile)], y, kTile);
    SYNC(out.FreeTensor(y));
  }
}

void with_a_bound_queue(Deleter& deleter, const Data& data) {
  TPipe pipe;
  TQueBind<TPosition::VECIN, TPosition::VECOUT, 1> queue;
  pipe.InitBuffer(queue, 2, kTile * 4);
  for (int tile = 0; tile < kTiles; ++tile) {
    const LocalTensor<float> x = queue.AllocTensor<float>();
    DataCopy(x, data.x[start_of(tile)], kTile);
    SYNC(queue.EnQue<TPosition::GM, TPosition::VECIN>(x));
    SYNC(queue.DeQue<TPosition::GM, TPosition::VECIN, float>());
    Adds(x, x, 1, kTile);
    SYNC(queue.EnQue<TPosition::VECOUT, TPosition::GM>(x));
    SYNC(queue.DeQue<TPosition::VECOUT, TPosition::GM, float>());
    DataCopy(data.y[start_of(tile)], x, kTile);
    SYNC(queue.FreeTensor(x));
  }
}

void with_ping_pong_flags(Deleter& deleter, const Data& data) {
  const LocalTensor<float> in = blank<float>(2 * kTile);
  const LocalTensor<float> out = blank<float>(2 * kTile);
  for (const int side : {0, 1}) {
    SYNC(SetFlag<V_MTE2>(side));
    SYNC(SetFlag<MTE3_V>(side));
  }
  for (int tile = 0; tile < kTiles; ++tile) {
    const int side = tile % 2;
    SYNC(WaitFlag<V_MTE2>(side));
    DataCopy(in[side * kTile], data.x[start_of(tile)], kTile);
    SYNC(SetFlag<MTE2_V>(side));
    SYNC(WaitFlag<MTE2_V>(side));
    SYNC(WaitFlag<MTE3_V>(side));
    Adds(out[side * kTile], in[side * kTile], 1, kTile);
    SYNC(SetFlag<V_MTE2>(side));
    SYNC(SetFlag<V_MTE3>(side));
    SYNC(WaitFlag<V_MTE3>(side));
    DataCopy(data.y[start_of(tile)], out[side * kTile], kTile);
    SYNC(SetFlag<MTE3_V>(side));
  }
  for (const int side : {0, 1}) {
    SYNC(WaitFlag<V_MTE2>(side));
    SYNC(WaitFlag<MTE3_V>(side));
  }
}

/// Here a set goes with its wait, so the flags stay balanced and only the race can tell.
void with_pairs_of_flags(Deleter& deleter, const Data& data) {
  const LocalTensor<float> ub = blank<float>(kTile);
  for (int tile = 0; tile < kTiles; ++tile) {
    if (tile > 0) SYNC(hand_over<MTE3_MTE2>());
    DataCopy(ub, data.x[start_of(tile)], kTile);
    SYNC(hand_over<MTE2_V>());
    Adds(ub, ub, 1, kTile);
    SYNC(hand_over<V_S>());
    EXPECT_EQ(ub.GetValue(0), start_of(tile) + 1);
    DataCopy(data.workspace[start_of(tile)], ub, kTile);
    SYNC(SyncAll());
    DataCopy(ub, data.workspace[(start_of(tile) + kTiles * kTile) % (2 * kTiles * kTile)], kTile);
    SYNC(hand_over<MTE2_MTE3>());
    DataCopy(data.y[(start_of(tile) + kTiles * kTile) % (2 * kTiles * kTile)], ub, kTile);
  }
}

/// The cube core passes each tile through L1 into a ring of two slots, from which the vector core takes it.
void with_a_ring_between_cores(Deleter& deleter, const Data& data) {
  KERNEL_TASK_TYPE_DEFAULT(KERNEL_TYPE_MIX_AIC_1_1);
  const LocalTensor<float> all =
      ASCEND_IS_AIC ? blank<float, TPosition::A1>(kTiles * kTile) : blank<float>(kTiles * kTile);
  for (int tile = 0; tile < kTiles; ++tile) {
    const LocalTensor<float> mine = all[tile * kTile];
    const GlobalTensor<float> slot = data.workspace[start_of(tile % 2)];
    if ASCEND_IS_AIC {
      DataCopy(mine, data.x[start_of(tile)], kTile);
      SYNC(hand_over<MTE2_MTE3>());
      if (tile >= 2) SYNC(CrossCoreWaitFlag(1));
      DataCopy(slot, mine, kTile);
      SYNC(CrossCoreSetFlag<2, PIPE_MTE3>(0));
    } else {
      SYNC(CrossCoreWaitFlag(0));
      DataCopy(mine, slot, kTile);
      if (tile < kTiles - 2) SYNC(CrossCoreSetFlag<2, PIPE_MTE2>(1));
      SYNC(hand_over<MTE2_V>());
      Adds(mine, mine, 1, kTile);
      SYNC(hand_over<V_MTE3>());
      DataCopy(data.y[start_of(tile)], mine, kTile);
    }
  }
}

void check_deletions(Kernel kernel) {
  const Data data;
  const sim::Options options{.blocks = 2, .auto_sync = false};
  Deleter whole;
  expect_silent([&] { kernel(whole, data); }, options);
  EXPECT_EQ(data.y.values(), counting(2 * kTiles * kTile, 1));
  ASSERT_FALSE(whole.calls.empty());
  for (const auto& [line, execution] : whole.calls) {
    Deleter one{{line, execution}, {}, {}};
    // A tensor that is not freed near the end costs nothing, which is a warning.
    EXPECT_FALSE(sim::run([&] { kernel(one, data); }, options).findings.empty())
        << "line " << line << ", execution " << execution;
    if (execution > 0) continue;
    Deleter every{{line, Deleter::kEvery}, {}, {}};
    EXPECT_TRUE(sim::run([&] { kernel(every, data); }, options).has_errors()) << "line " << line;
  }
}

TEST(SimDeletions, Queues) { check_deletions(with_queues); }
TEST(SimDeletions, ABoundQueue) { check_deletions(with_a_bound_queue); }
TEST(SimDeletions, PingPongFlags) { check_deletions(with_ping_pong_flags); }
TEST(SimDeletions, PairsOfFlags) { check_deletions(with_pairs_of_flags); }
TEST(SimDeletions, ARingBetweenCores) { check_deletions(with_a_ring_between_cores); }

}  // namespace
}  // namespace tilewright::testing
