// Some programs spell the name so.
#pragma once

#include "aclnnop/aclnn_logsoftmax.h"
