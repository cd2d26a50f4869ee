// What surrounds the calls of a kernel: qualifiers, its cores, its tiling data and assertions.
#pragma once

#include <cassert>
#include <cstdio>

#include "tilewright/ascendc/numbers.h"
#include "tilewright/sim/launch.h"

// NOLINTBEGIN(bugprone-macro-parentheses): these macros take names and types.

#define __aicore__
#define __global__
#define __gm__
#define __ubuf__
#define __local_mem__
#define __cbuf__
#define __ca__
#define __cb__
#define __cc__
#define __inout_pipe__(...)
#define __in_pipe__(...)
#define __out_pipe__(...)
#define __BLOCK_LOCAL__ thread_local
#ifndef GM_ADDR
#define GM_ADDR __gm__ uint8_t*
#endif

// The driver turns its marker into a declaration of the kernel's cores.
#ifdef TILEWRIGHT_ASCENDC
#define __mix__(cubes, vectors) __tilewright_cores__(cubes, vectors)
#else
#define __mix__(cubes, vectors)
#endif
#define __cube__ __mix__(1, 0)
#define __vector__ __mix__(0, 1)

inline constexpr tilewright::sim::Cores KERNEL_TYPE_AIV_ONLY{0, 1};
inline constexpr tilewright::sim::Cores KERNEL_TYPE_AIC_ONLY{1, 0};
inline constexpr tilewright::sim::Cores KERNEL_TYPE_MIX_AIV_1_0{0, 1};
inline constexpr tilewright::sim::Cores KERNEL_TYPE_MIX_AIC_1_0{1, 0};
inline constexpr tilewright::sim::Cores KERNEL_TYPE_MIX_AIC_1_1{1, 1};
inline constexpr tilewright::sim::Cores KERNEL_TYPE_MIX_AIC_1_2{1, 2};
#define KERNEL_TASK_TYPE_DEFAULT(type) ::tilewright::sim::declare_cores(type);

#define ASCEND_IS_AIC (::tilewright::sim::is_cube_core(TILEWRIGHT_SITE("a test of the kind of core")))
#define ASCEND_IS_AIV (!ASCEND_IS_AIC)
#define g_coreType (ASCEND_IS_AIC ? ::AscendC::AIC : ::AscendC::AIV)

#define TILEWRIGHT_SITE(name) ::tilewright::sim::Here(std::source_location::current())(name)

// A test may bring its own of these, as the vendor's build generates them. For a kernel that registers no struct,
// compile with -DTILEWRIGHT_TILING_DATA=Struct.
#ifndef TILEWRIGHT_TILING_DATA
#define TILEWRIGHT_TILING_DATA RegisteredTilingData
#endif
#ifndef REGISTER_TILING_DEFAULT
#define REGISTER_TILING_DEFAULT(...) using RegisteredTilingData [[maybe_unused]] = __VA_ARGS__;
#endif
#ifndef REGISTER_TILING_FOR_TILINGKEY
#define REGISTER_TILING_FOR_TILINGKEY(...)
#endif
#ifndef GET_TILING_DATA_WITH_STRUCT
#define GET_TILING_DATA_WITH_STRUCT(Struct, name, address) \
  Struct name;                                             \
  ::tilewright::sim::read_tiling(TILEWRIGHT_SITE("GET_TILING_DATA"), &name, address, sizeof name);
#endif
#ifndef GET_TILING_DATA
#define GET_TILING_DATA(name, address) GET_TILING_DATA_WITH_STRUCT(TILEWRIGHT_TILING_DATA, name, address)
#endif
#ifndef GET_TILING_DATA_PTR_WITH_STRUCT
#define GET_TILING_DATA_PTR_WITH_STRUCT(Struct, name, address) Struct* name = reinterpret_cast<Struct*>(address);
#endif
#define TILING_KEY_IS(key) (::tilewright::sim::identity().tiling_key == static_cast<uint64_t>(key))

#define ascendc_assert(condition, ...) \
  ((condition) ? void() : ::tilewright::sim::fail_assertion(TILEWRIGHT_SITE("an assertion"), #condition))
#define ASCENDC_ASSERT(condition, ...) ascendc_assert(condition)
#ifndef ASSERT
#define ASSERT(condition, ...) ascendc_assert(condition)
#endif
#ifndef PRINTF
#define PRINTF printf
#endif
#ifndef likely
#define likely(...) __builtin_expect(static_cast<bool>(__VA_ARGS__), 1)
#endif
#ifndef unlikely
#define unlikely(...) __builtin_expect(static_cast<bool>(__VA_ARGS__), 0)
#endif

// NOLINTEND(bugprone-macro-parentheses)

// Macros, since kernels compare ORIG_DTYPE_X with them in #if.
#define DT_FLOAT 0
#define DT_FLOAT16 1
#define DT_INT8 2
#define DT_INT32 3
#define DT_UINT8 4
#define DT_INT16 6
#define DT_UINT16 7
#define DT_UINT32 8
#define DT_INT64 9
#define DT_UINT64 10
#define DT_DOUBLE 11
#define DT_BOOL 12
#define DT_COMPLEX64 16
#define DT_COMPLEX128 17
#define DT_BF16 27
#define DT_INT4 29
#define DT_COMPLEX32 33
#define DT_HIFLOAT8 34
#define DT_FLOAT8_E5M2 35
#define DT_FLOAT8_E4M3FN 36
#define DT_FLOAT8_E8M0 37
#define DT_FLOAT4_E2M1 40
#define DT_FLOAT4_E1M2 41

namespace AscendC {

inline constexpr int32_t AIC = 1;
inline constexpr int32_t AIV = 2;

inline constexpr uint16_t ONE_BLK_SIZE = 32;
inline constexpr uint16_t ONE_REPEAT_BYTE_SIZE = 256;
inline constexpr uint8_t DEFAULT_BLK_STRIDE = 1;
inline constexpr uint8_t DEFAULT_REPEAT_STRIDE = 8;
inline constexpr uint8_t MAX_REPEAT_TIMES = 255;
inline constexpr int32_t BLOCK_CUBE = 16;

inline int64_t GetBlockIdx() { return tw_sim::identity().block; }
inline int64_t GetBlockNum() { return tw_sim::identity().blocks; }
inline int64_t GetSubBlockIdx() { return tw_sim::identity().sub_block; }
inline int64_t GetSubBlockNum() { return tw_sim::identity().sub_blocks; }
inline int64_t GetTaskRation() { return GetSubBlockNum(); }

inline void SetSysWorkspace(uint8_t* workspace) { tw_sim::registers().system_workspace = workspace; }
inline uint8_t* GetSysWorkSpacePtr() { return static_cast<uint8_t*>(tw_sim::registers().system_workspace); }

/// Skips the system's 16 MiB.
inline uint8_t* GetUserWorkspace(uint8_t* workspace) {
  return reinterpret_cast<uint8_t*>(reinterpret_cast<uintptr_t>(workspace) + (uintptr_t{16} << 20));
}

// The control register is kept, but changes no result.
template <int8_t kLow, int8_t kHigh>
int64_t GetCtrlSpr() {
  return static_cast<int64_t>(tw_sim::registers().control << (63 - kHigh) >> (63 - kHigh + kLow));
}

template <int8_t kLow, int8_t kHigh>
void SetCtrlSpr(int64_t value) {
  const uint64_t field = ~uint64_t{0} >> (63 - kHigh + kLow) << kLow;
  uint64_t& control = tw_sim::registers().control;
  control = (control & ~field) | (static_cast<uint64_t>(value) << kLow & field);
}

using std::printf;

/// For half and bfloat16_t, which C's printf cannot take.
template <class... Values>
  requires(std::is_class_v<Values> || ...)
int printf(const char* format, Values... values) {
  return std::printf(format, static_cast<std::conditional_t<std::is_class_v<Values>, float, Values>>(values)...);
}

inline namespace TILEWRIGHT_DIALECT {

inline void InitSocState(TILEWRIGHT_HERE) { tw_sim::reset_modes(here("InitSocState")); }
inline void Trap(TILEWRIGHT_HERE) { tw_sim::fail_assertion(here("Trap"), "the kernel gave up"); }

}  // namespace TILEWRIGHT_DIALECT
}  // namespace AscendC

using AscendC::GetSysWorkSpacePtr;
