// Loads and stores of registers.
#include <algorithm>
#include <utility>

#include "calls/register_lanes.h"

namespace tilewright::sim {
namespace {

using Address = Region::Address;

Address advanced(Address address, int64_t bytes) { return {address.port, address.offset + bytes}; }

int bytes_of(const Vector& vector) { return vector.lanes * width_of(vector); }

/// The same register as plain lanes of that many bytes.
Vector with_width(const Vector& vector, int width) {
  return {vector.held, {Type::other, 8 * width}, bytes_of(vector) / width};
}

/// How many elements of memory a lane holds room for.
int widening_of(Spread::Kind kind) { return kind == Spread::halves ? 2 : kind == Spread::quarters ? 4 : 1; }

int source_of(Spread::Kind kind, int width, int lane) {
  switch (kind) {
    case Spread::single: return 0;
    case Spread::per_block: return lane * width / kBlock;
    case Spread::block: return lane % kBlock;
    case Spread::doubled: return lane / 2;
    case Spread::pairs:
    case Spread::every_other: return 2 * lane;
    default: return lane;
  }
}

void store_cell(Region& region, Address to, int width, Cell cell, const Vector& src) {
  region.write(to, width, reinterpret_cast<const std::uint8_t*>(&cell.bits),
               reinterpret_cast<const std::uint8_t*>(&cell.undefined), src.held);
}

Cell load_cell(Region& region, Address from, int width, const Vector& dst) {
  Cell cell;
  region.read(from, width, reinterpret_cast<std::uint8_t*>(&cell.bits),
              reinterpret_cast<std::uint8_t*>(&cell.undefined), dst.held);
  return cell;
}

/// Junk may decide neither whether nor where anything is stored.
bool is_stored(Region& region, MaskRegister::Bit bit) {
  if (bit == MaskRegister::junk)
    region.instruction.abandon(error(Fault::data, "a store's mask or index comes from never-written bytes"), {});
  return bit == MaskRegister::on;
}

void check_pairs(Region& region, Spread spread, const Vector& second) {
  if ((spread.kind == Spread::pairs) != (second.held != nullptr))
    region.instruction.abandon(error(Fault::parameters, "two registers go with DINTLV and INTLV, and only them"),
                               {});
}

}  // namespace

Held::Held() {
  if (Core* const core = running_core()) ++core->held_registers;
}

Held::~Held() {
  Core* const core = running_core();
  if (core != nullptr && --core->held_registers == 0) core->end_region();
}

void end_register_function() {
  if (Core* const core = running_core()) core->end_region();
}

void load_register(const Site& site, const Vector& dst, const Vector& second, const void* from, Spread spread) {
  in_region(site, 1, [&](Region& region) {
    check_pairs(region, spread, second);
    const int width = spread.width > 0 ? spread.width : width_of(dst);
    const Vector lanes = with_width(dst, width * widening_of(spread.kind));
    const int size =
        (source_of(spread.kind, width, lanes.lanes - 1) + (spread.kind == Spread::pairs ? 2 : 1)) * width;
    const Address start =
        region.locate(from, spread.kind == Spread::unaligned ? width : std::min<int64_t>(size, kBlock));
    // A load has no mask, so one at a tail reaches past its buffer. What it finds there is junk.
    std::array<std::uint8_t, 4 * kRepeat> bytes{};
    std::array<std::uint8_t, 4 * kRepeat> undefined;
    undefined.fill(0xFF);
    region.read(start, std::min<int64_t>(size, start.room()), bytes.data(), undefined.data(), dst.held);
    const auto fill = [&](const Vector& target, int skipped) {
      set_lanes(target, [&](int lane) {
        const int at = (source_of(spread.kind, width, lane) + skipped) * width;
        Cell cell;
        std::memcpy(&cell.bits, &bytes[at], width);
        std::memcpy(&cell.undefined, &undefined[at], width);
        return cell;
      });
    };
    fill(lanes, 0);
    if (second.held != nullptr) fill(with_width(second, width), 1);
  });
}

void store_register(const Site& site, void* to, const Vector& src, const Vector& second, Spread spread,
                    const MaskRegister& mask) {
  in_region(site, 1, [&](Region& region) {
    check_pairs(region, spread, second);
    const int width = spread.width > 0 ? spread.width : width_of(src);
    const Vector lanes = with_width(src, width * widening_of(spread.kind));
    const Address start = region.locate(to, spread.kind == Spread::single ? width : kBlock);
    if (spread.kind == Spread::single) return store_cell(region, start, width, lane_of(lanes, 0), src);
    for (int lane = 0; lane < lanes.lanes; ++lane) {
      if (!is_stored(region, bit_of(mask, lanes.lanes, lane))) continue;
      const Address at = advanced(start, source_of(spread.kind, width, lane) * width);
      store_cell(region, at, width, lane_of(lanes, lane), src);
      if (second.held != nullptr)
        store_cell(region, advanced(at, width), width, lane_of(with_width(second, width), lane), second);
    }
  });
}

void move_register_blocks(const Site& site, bool stores, const Vector& data, const void* address, int64_t stride,
                          const MaskRegister& mask) {
  in_region(site, 1, [&](Region& region) {
    const Address start = region.locate(address, kBlock);
    const int width = width_of(data);
    const auto place_of = [&](int lane) {
      return advanced(start, lane * width / kBlock * stride * kBlock + lane * width % kBlock);
    };
    if (!stores) {
      return set_lanes(data, mask, false, [&](int lane) {
        return place_of(lane).room() < width ? Cell::from(0, 1) : load_cell(region, place_of(lane), width, data);
      });
    }
    for (int lane = 0; lane < data.lanes; ++lane) {
      if (is_stored(region, bit_of(mask, data.lanes, lane)))
        store_cell(region, place_of(lane), width, lane_of(data, lane), data);
    }
  });
}

void store_unaligned(const Site& site, void* to, const Vector& src, int64_t count, Remainder* remainder) {
  in_region(site, 1, [&](Region& region) {
    if (!region.instruction.core.check_range(site, "the count", count, 0, src.lanes) || count == 0) return;
    const Address start = region.locate(to, width_of(src));
    const int64_t size = count * width_of(src);
    const std::uint8_t* const bytes = src.held->bytes.data();
    const std::uint8_t* const undefined = src.held->undefined.data();
    if (remainder == nullptr) return region.write(start, size, bytes, undefined, src.held);

    const auto address = reinterpret_cast<std::uintptr_t>(to);
    if (remainder->size > 0 && remainder->start + remainder->size != address) {
      remainder->size = 0;
      region.instruction.report(error(Fault::data, "an unaligned store is never flushed"),
                                "cure: StoreUnAlignPost before one that does not follow on");
    }
    const int64_t kept = std::min(size, (start.offset + size) % kBlock);
    if (kept < size) {
      region.write(advanced(start, -remainder->size), remainder->size, remainder->bytes.data(),
                   remainder->undefined.data(), src.held);
      region.write(start, size - kept, bytes, undefined, src.held);
      remainder->size = 0;
    }
    if (remainder->size == 0) remainder->start = address + (size - kept);
    std::copy_n(bytes + size - kept, kept, remainder->bytes.begin() + remainder->size);
    std::copy_n(undefined + size - kept, kept, remainder->undefined.begin() + remainder->size);
    remainder->size += kept;
    region.unflushed.erase(remainder);
    if (remainder->size > 0) region.unflushed.emplace(remainder, site);
  });
}

void flush_remainder(const Site& site, Remainder& remainder) {
  in_region(site, 1, [&](Region& region) {
    region.unflushed.erase(&remainder);
    if (const int64_t size = std::exchange(remainder.size, 0); size > 0) {
      region.write(region.locate(reinterpret_cast<const void*>(remainder.start), 1), size, remainder.bytes.data(),
                   remainder.undefined.data(), &remainder);
    }
  });
}

void move_indexed(const Site& site, bool scatters, const Vector& data, const void* base, int width,
                  const Vector& index, const MaskRegister& mask) {
  in_region(site, assumed::kScatteredRepeat, [&](Region& region) {
    Instruction& instruction = region.instruction;
    if (index.element.type != (width <= 2 ? Type::u16 : Type::u32) &&
        (width < 8 || index.element.type != Type::u64))
      instruction.abandon(
          error(Fault::parameters, "indices are uint16_t for 8- and 16-bit data, and else uint32_t"), {});
    if (width_of(data) < width)
      instruction.abandon(error(Fault::parameters, "the lanes are narrower than the data"), {});
    const Vector lanes = width == 1 ? with_width(data, 2) : data;
    if (lanes.lanes > index.lanes)
      instruction.abandon(error(Fault::parameters, "there are fewer indices than lanes"), {});
    const Address start = region.locate(base, width);
    const auto place_of = [&](int lane, Cell named) {
      if (named.bits < static_cast<uint64_t>(start.room() / width))
        return advanced(start, static_cast<int64_t>(named.bits) * width);
      instruction.abandon(error(Fault::bounds, "an index is out of range"),
                          text("lane ", lane, " has ", named.bits, ", but only ", start.room() / width,
                               " elements are left of ", instruction.core.describe_buffer(start.port->place)));
    };
    if (!scatters) {
      return set_lanes(lanes, mask, false, [&](int lane) {
        const Cell named = lane_of(index, lane);
        return named.undefined != 0 ? Cell::from(0, 1) : load_cell(region, place_of(lane, named), width, data);
      });
    }
    for (int lane = 0; lane < lanes.lanes; ++lane) {
      const Cell named = lane_of(index, lane);
      if (is_stored(region, bit_of(mask, lanes.lanes, lane)) &&
          is_stored(region, named.undefined == 0 ? MaskRegister::on : MaskRegister::junk))
        store_cell(region, place_of(lane, named), width, lane_of(lanes, lane), data);
    }
  });
}

void load_mask_register(const Site& site, MaskRegister& dst, const void* from) {
  in_region(site, 1, [&](Region& region) {
    std::array<std::uint8_t, kBlock> bytes;
    std::array<std::uint8_t, kBlock> undefined;
    region.read(region.locate(from, kBlock), kBlock, bytes.data(), undefined.data(), &dst);
    for (int bit = 0; bit < kMostLanes; ++bit) {
      dst.bits[bit] = (undefined[bit / 8] >> bit % 8 & 1) != 0 ? MaskRegister::junk
                      : (bytes[bit / 8] >> bit % 8 & 1) != 0   ? MaskRegister::on
                                                               : MaskRegister::off;
    }
  });
}

void store_mask_register(const Site& site, void* to, const MaskRegister& src) {
  in_region(site, 1, [&](Region& region) {
    std::array<std::uint8_t, kBlock> bytes{};
    std::array<std::uint8_t, kBlock> undefined{};
    for (int bit = 0; bit < kMostLanes; ++bit) {
      if (src.bits[bit] != MaskRegister::off)
        (src.bits[bit] == MaskRegister::on ? bytes : undefined)[bit / 8] |= 1 << bit % 8;
    }
    region.write(region.locate(to, kBlock), kBlock, bytes.data(), undefined.data(), &src);
  });
}

void order_register_accesses(const Site& site, bool stores_before_loads) {
  in_region(site, assumed::kUnitStart, [&](Region& region) {
    if (stores_before_loads) region.order_stores_before_loads();
  });
}

}  // namespace tilewright::sim
