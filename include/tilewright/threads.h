#pragma once

namespace tilewright {

/// The size of the library's thread pool, the calling thread included. It starts as TILEWRIGHT_NUM_THREADS, or
/// else as what CPU affinity and the cgroup quota allow. Results never depend on it.
int get_num_threads();

/// Takes 1 to 1024. A plan never uses more threads than it was made for.
void set_num_threads(int threads);

/// The host program's parallel-for, to be used in place of the library's pool: see RunContext.
class Executor {
 public:
  using Job = void (*)(void* context, int index);

  virtual ~Executor() = default;

  /// How many jobs are worth starting at once.
  virtual int concurrency() const = 0;

  /// Calls job(context, i) once for each i in [0, count), and returns when all have. The jobs never wait for
  /// each other and never throw, so any order and any threads will do.
  virtual void run(int count, Job job, void* context) = 0;
};

}  // namespace tilewright
