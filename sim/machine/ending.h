// The checks that are due when a core, a block or a launch ends.
#pragma once

#include "machine/core.h"

namespace tilewright::sim {

/// Also waits for the core's pipes.
void end_program(Core& core);
void check_inboxes(Core& core);
void check_launch_end(Launch& launch);

std::string flag_name(pipe_t from, pipe_t to, int id);
void check_freed(Core& core, const Buffer& buffer);

}  // namespace tilewright::sim
