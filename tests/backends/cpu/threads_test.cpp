#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <cfenv>
#include <chrono>
#include <ctime>
#include <thread>

#include "backends/cpu/thread_pool.h"
#include "support/plans.h"

namespace tilewright::testing {
namespace {

class Threads : public ::testing::Test {
 protected:
  Threads() {
    set_num_threads(4);
    Random random(1);
    std::vector<double> values(x_.desc().elements());
    for (double& value : values) value = random.normal();
    x_.assign(values);
    plan(1).run({x_.view()}, {expected_.view()});
  }
  ~Threads() override { set_num_threads(threads_before_); }

  Plan plan(int cores) const {
    return plan_softmax(x_.desc(), {}, {.target = tiny_target(instruction_sets().back(), cores)});
  }

  bool computes_right(const RunContext& context = {}) const {
    Tensor y(x_.desc());
    plan(4).run({x_.view()}, {y.view()}, context);
    return same_memory(y, expected_);
  }

 private:
  int threads_before_ = get_num_threads();
  Tensor x_{{DType::f32, {64, 300}}};
  Tensor expected_{x_.desc()};
};

/// True only if all the jobs are running at once.
bool pool_runs_together(int jobs) {
  struct Meeting {
    int expected;
    std::atomic<int> arrived = 0;
    std::atomic<bool> gave_up = false;
  } meeting{jobs};
  const auto attend = [](void* context, int) {
    auto& state = *static_cast<Meeting*>(context);
    const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(20);
    for (++state.arrived; state.arrived < state.expected && !state.gave_up; std::this_thread::yield()) {
      if (std::chrono::steady_clock::now() > deadline) state.gave_up = true;
    }
  };
  cpu::thread_pool().run(jobs, attend, &meeting);
  return !meeting.gave_up;
}

TEST_F(Threads, ThePoolRunsEachJobOnce) {
  for (int round = 0; round < 3000; ++round) {
    std::vector<int> runs(1 + round % 5);
    cpu::thread_pool().run(
        static_cast<int>(runs.size()), [](void* counts, int job) { ++static_cast<int*>(counts)[job]; },
        runs.data());
    ASSERT_EQ(runs, std::vector<int>(runs.size(), 1));
  }
}

TEST_F(Threads, IdleThreadsSleepAndWakeAgain) {
  ASSERT_TRUE(pool_runs_together(4));
  std::this_thread::sleep_for(std::chrono::milliseconds(100));
  const std::clock_t before = std::clock();
  std::this_thread::sleep_for(std::chrono::milliseconds(200));
  EXPECT_LT(std::clock() - before, CLOCKS_PER_SEC / 20);
  EXPECT_TRUE(pool_runs_together(4));
}

TEST_F(Threads, ManyCallersSharePlansAndThePool) {
  std::atomic<int> wrong = 0;
  std::vector<std::jthread> callers(4);
  for (std::jthread& caller : callers) {
    caller = std::jthread([&] {
      for (std::int64_t round = 1; round <= 200; ++round) {
        wrong += computes_right() ? 0 : 1;
        for (std::int64_t other = 1; other <= 4; ++other)
          plan_transpose({DType::u8, {round, other}});  // Churns the cache.
      }
    });
  }
  callers.clear();
  EXPECT_EQ(wrong, 0);
}

TEST_F(Threads, AForkedChildGetsThreadsOfItsOwn) {
#if defined(TILEWRIGHT_SANITIZED) || defined(TILEWRIGHT_TESTS_EMULATED)
  GTEST_SKIP() << "sanitizers and emulators cannot start threads in the child of a busy process";
#endif
  // The forks land while another thread is inside the pool and the cache.
  const std::jthread busy([&](const std::stop_token& stop) {
    while (!stop.stop_requested()) EXPECT_TRUE(computes_right());
  });
  for (int round = 0; round < 20; ++round) {
    const pid_t child = fork();
    if (child == 0) {
      alarm(60);
      _exit(computes_right() && pool_runs_together(3) ? 0 : 1);
    }
    int status = -1;
    ASSERT_EQ(waitpid(child, &status, 0), child);
    ASSERT_EQ(status, 0);
  }
}

struct Backwards final : Executor {
  int jobs = 0;
  int concurrency() const override { return 3; }
  void run(int count, Job job, void* context) override {
    jobs += count;
    while (count-- > 0) job(context, count);
  }
};

TEST_F(Threads, TheHostsExecutorReplacesThePool) {
  Backwards executor;
  EXPECT_TRUE(computes_right({.executor = &executor}));
  EXPECT_EQ(executor.jobs, 3);
}

TEST_F(Threads, TheCallersRoundingModeIsIgnoredAndKept) {
  std::fesetround(FE_UPWARD);
  const bool right = computes_right();
  volatile float tiny = 1e-20F;
  const volatile float rounded = 1 + tiny;
  std::fesetround(FE_TONEAREST);
  EXPECT_TRUE(right);
  EXPECT_GT(rounded, 1);
}

TEST_F(Threads, AOneShotCallIsSizedByItsExecutor) {
  Backwards executor;
  set_num_threads(1);
  Tensor x({DType::f32, {1000, 1000}});
  softmax(x.view(), x.view(), {}, {.executor = &executor});
  EXPECT_EQ(executor.jobs, 3);
}

TEST_F(Threads, CallsWorkWhileAThreadEnds) {
  struct LastWords {
    std::function<void()> say;
    ~LastWords() { say(); }
  };
  bool right = false;
  std::jthread([&] {
    // Made before the library's own thread-local state, and so destroyed after it.
    thread_local const LastWords last{[&] { right = computes_right(); }};
    EXPECT_TRUE(computes_right());
  }).join();
  EXPECT_TRUE(right);
}

TEST_F(Threads, TheCountIsChecked) {
  EXPECT_TRUE(fails_with([] { set_num_threads(0); }, {"set_num_threads", "threads is 0", "1 to 1024"}));
  EXPECT_EQ(host_target().cores, 4);
}

}  // namespace
}  // namespace tilewright::testing
