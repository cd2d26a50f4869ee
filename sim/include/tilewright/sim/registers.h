// The register API's part of the simulator's library. It is not for kernels, and may change.
#pragma once

#include "tilewright/sim/calls.h"

namespace tilewright::sim {

/// A register function ends with its last register, which is all that shows of one that is called directly.
struct Held {
  Held();
  Held(const Held& /*other*/) : Held() {}
  Held& operator=(const Held&) = default;
  ~Held();
};

void end_register_function();

/// Kernels reinterpret registers by reference casts, so all have the size of a pair.
struct [[gnu::may_alias]] Register : Held {
  Register() { undefined.fill(0xFF); }

  std::array<std::uint8_t, 512> bytes{};
  std::array<std::uint8_t, 512> undefined;
};

/// A bit for each byte of a register.
struct MaskRegister : Held {
  enum Bit : std::uint8_t { junk, off, on };
  std::array<Bit, kMostLanes> bits{};
};

/// What an unaligned store has not yet written: the start of a block.
struct Remainder : Held {
  std::uintptr_t start = 0;
  int64_t size = 0;
  std::array<std::uint8_t, 32> bytes{};
  std::array<std::uint8_t, 32> undefined{};
};

/// A register as lanes of some type, or else a number that every lane reads.
struct Vector {
  Register* held = nullptr;
  Element element{};
  int lanes = 0;
  uint64_t number = 0;
};

enum class MaskPattern : std::uint8_t { ALL, ALLF, VL1, VL2, VL3, VL4, VL8, VL16, VL32, VL64, VL128, M3, M4, H, Q };
MaskRegister make_mask(const Site& site, int lanes, MaskPattern pattern, int64_t most);
/// The site's name picks the formula.
void combine_masks(const Site& site, MaskRegister& dst, const MaskRegister& a, const MaskRegister& b,
                   const MaskRegister& mask);
void load_mask_register(const Site& site, MaskRegister& dst, const void* from);
void store_mask_register(const Site& site, void* to, const MaskRegister& src);

/// How a load or a store spreads elements of `width` bytes. 0 stands for those of the register.
struct Spread {
  enum Kind : std::uint8_t {
    plain,
    single,
    halves,
    quarters,
    pairs,
    per_block,
    block,
    doubled,
    every_other,
    unaligned
  };
  Kind kind = plain;
  int width = 0;
};

/// `second` is for Spread::pairs.
void load_register(const Site& site, const Vector& dst, const Vector& second, const void* from, Spread spread);
void store_register(const Site& site, void* to, const Vector& src, const Vector& second, Spread spread,
                    const MaskRegister& mask);
/// The blocks are `stride` blocks apart.
void move_register_blocks(const Site& site, bool stores, const Vector& data, const void* address, int64_t stride,
                          const MaskRegister& mask);
/// With a remainder, the last partial block stays in it.
void store_unaligned(const Site& site, void* to, const Vector& src, int64_t count, Remainder* remainder);
void flush_remainder(const Site& site, Remainder& remainder);
void move_indexed(const Site& site, bool scatters, const Vector& data, const void* base, int width,
                  const Vector& index, const MaskRegister& mask);
void order_register_accesses(const Site& site, bool stores_before_loads);

void compute_lanes(const Site& site, const char* formula, const Vector& dst, const Vector& a, const Vector& b,
                   const MaskRegister& mask, bool merges);
void spread_lane(const Site& site, const Vector& dst, const Vector& src, const MaskRegister& mask, bool merges);
void multiply_wide(const Site& site, const Vector& low, const Vector& high, const Vector& a, const Vector& b,
                   const MaskRegister& mask);
void compare_lanes(const Site& site, MaskRegister& dst, const Vector& a, const Vector& b, CMPMODE mode,
                   const MaskRegister& mask);
void select_lanes(const Site& site, const Vector& dst, const Vector& a, const Vector& b,
                  const MaskRegister& choices);
void reduce_lanes(const Site& site, ReduceType type, const Vector& dst, const Vector& src,
                  const MaskRegister& mask);

struct Conversion {
  int slot;  ///< Of the narrow value, within a wide lane.
  bool wraps;
  bool merges;
  RoundMode mode;
};
void convert_lanes(const Site& site, const Vector& dst, const Vector& src, const Conversion& how,
                   const MaskRegister& mask);

/// To or from one half of the register with the narrower lanes.
void repack_lanes(const Site& site, const Vector& dst, const Vector& src, bool high_half);
void interleave_lanes(const Site& site, bool undoes, const Vector& first, const Vector& second, const Vector& a,
                      const Vector& b);
void squeeze_lanes(const Site& site, const Vector& dst, const Vector& src, const MaskRegister& mask);

}  // namespace tilewright::sim
