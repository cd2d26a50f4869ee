// The whole public API.
#pragma once

#include "tilewright/activation.h"
#include "tilewright/broadcast.h"
#include "tilewright/cast.h"
#include "tilewright/catalog.h"
#include "tilewright/conv.h"
#include "tilewright/error.h"
#include "tilewright/group_norm.h"
#include "tilewright/max_pool.h"
#include "tilewright/packed.h"
#include "tilewright/pad.h"
#include "tilewright/plan.h"
#include "tilewright/quantize.h"
#include "tilewright/reduce.h"
#include "tilewright/softmax.h"
#include "tilewright/transpose.h"
#include "tilewright/version.h"
