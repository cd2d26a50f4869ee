// The walk over repeats and lanes that every vector call shares.
#pragma once

#include "calls/routes.h"

namespace tilewright::sim {

struct Walk {
  int64_t repeats;
  int64_t lanes;  ///< Per repeat.
  Modes::LaneBits mask;
  int64_t count;  ///< It stops after this many lanes, masked or not.
  bool is_counted;

  bool has(int64_t repeat, int64_t lane) const { return mask[lane] && repeat * lanes + lane < count; }

  /// Calls visit(repeat, lane) for each that is on. A repeat loads all that it needs before it stores.
  template <class Visit>
  void each(Instruction& instruction, const Visit& visit) const {
    for (int64_t repeat = 0; repeat < repeats; ++repeat) {
      for (int64_t lane = 0; lane < lanes; ++lane) {
        if (has(repeat, lane)) visit(repeat, lane);
      }
      instruction.end_repeat();
      instruction.charge(1);
    }
  }
};

/// Applies the call's mask to the core's mask register, as a device does. `bits` is the size of the widest element.
Walk walk_of(Core& core, const Site& site, const Lanes& lanes, int bits);

/// An operand, opened. It may be a number, which every lane then reads.
class Stream {
 public:
  Stream(Instruction& instruction, const char* role, const Operand& operand, const Walk& walk);

  Element element() const { return operand_.place.element; }
  Port* port() const { return port_; }

  int64_t index(int64_t repeat, int64_t lane) const {
    return repeat * repeat_step_ + (lane >> block_shift_) * block_step_ + (lane & ((1 << block_shift_) - 1));
  }
  Cell load(int64_t repeat, int64_t lane) const {
    return port_ == nullptr ? Cell{operand_.bits} : instruction_.load(*port_, index(repeat, lane));
  }
  void store(int64_t repeat, int64_t lane, Cell cell) const {
    instruction_.store(*port_, index(repeat, lane), cell);
  }

 private:
  Instruction& instruction_;
  Operand operand_;
  Port* port_ = nullptr;
  int block_shift_ = 0;
  int64_t block_step_ = 0;
  int64_t repeat_step_ = 0;
};

/// Within a repeat, a source and the destination coincide or have no block in common.
void check_overlap(Instruction& instruction, const Stream& dst, const Stream& src, const Walk& walk);

/// Opens a tensor that must be in UB.
Port& open_in_ub(Instruction& instruction, const char* role, const Place& place, int64_t alignment = 0);
/// The same as single bits.
Port& open_bits(Instruction& instruction, const char* role, Place place);

/// The types of 16 or 32 bits on 910B, and also those of 8 and 64 on 950.
Types movable_types(const Core& core);
/// Some calls borrow the top of UB.
void check_reserved_space(Core& core, const Site& site);

}  // namespace tilewright::sim
