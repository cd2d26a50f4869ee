#pragma once

#ifdef __cplusplus
#include <array>  // Programs use it without including it.
#endif

#include "aclnn/acl_meta.h"

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

// The operators need no start-up, so both just succeed.
aclnnStatus aclnnInit(const char* configPath);
aclnnStatus aclnnFinalize(void);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif
