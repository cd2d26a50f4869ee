#pragma once

#include "acl/acl_base.h"

namespace tilewright::acl {

/// Refuses with `status` a stream that is neither live nor null.
void check_stream(aclrtStream stream, int status);

}  // namespace tilewright::acl
