#pragma once

#include "tilewright/threads.h"

namespace tilewright::cpu {

/// The library's own Executor, of get_num_threads() threads. The caller is one of them. While one caller has the
/// pool, others run their jobs themselves. The child of a fork starts a new one.
Executor& thread_pool();

/// Starts the threads that a plan will use, so that running it allocates nothing.
void prepare_thread_pool(int threads);

}  // namespace tilewright::cpu
