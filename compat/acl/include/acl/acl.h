// CANN's runtime, as far as Tilewright provides it: see docs/cann.md.
#pragma once

#include "acl/acl_base.h"
#include "acl/acl_rt.h"

#ifdef __cplusplus
extern "C" {
#endif

/// The configuration file is not read. A second call before aclFinalize gives ACL_ERROR_REPEAT_INITIALIZE.
aclError aclInit(const char* configPath);
aclError aclFinalize(void);

/// Returns and clears the calling thread's error messages, newest first, or null if there are none. The text is
/// valid until that thread calls it again.
const char* aclGetRecentErrMsg(void);

#ifdef __cplusplus
}
#endif
