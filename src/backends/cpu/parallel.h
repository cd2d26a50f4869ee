// Dealing a kernel's tasks to threads.
#pragma once

#include "plan/kernel.h"

namespace tilewright::cpu {

/// How many threads are worth using for `tasks` tasks that together take as long as moving `cost_bytes` in cache.
int plan_workers(const Target& target, int64_t tasks, int64_t cost_bytes);

using RangeFunction = void (*)(const void* context, int worker, int64_t begin, int64_t end);
void run_ranges(const Launch& launch, int workers, int64_t tasks, RangeFunction function, const void* context);

/// Calls body(worker, begin, end) on ranges that together cover [0, tasks) once, and returns when all are done.
/// `worker` is below `workers`, and no two calls at once share it: it selects scratch memory. Which worker gets
/// which range varies, so results must not depend on it. The body runs in the default floating-point mode, whatever
/// the caller's or the thread's may be.
template <class Body>
void parallel_for(const Launch& launch, int workers, int64_t tasks, const Body& body) {
  const RangeFunction function = [](const void* context, int worker, int64_t begin, int64_t end) {
    (*static_cast<const Body*>(context))(worker, begin, end);
  };
  run_ranges(launch, workers, tasks, function, &body);
}

/// For arithmetic between parallel steps.
template <class Body>
void in_default_float_mode(const Launch& launch, const Body& body) {
  parallel_for(launch, 1, 1, [&](int, int64_t, int64_t) { body(); });
}

}  // namespace tilewright::cpu
