// These tell the vendor's build which instances of a kernel template to make. Here the launch names one.
#pragma once

#define ASCENDC_TPL_ARGS_DECL(...) static_assert(true);
#define ASCENDC_TPL_SEL(...) static_assert(true);
