// The way into the cube. A fractal is 16 rows of 32 bytes.
#include <algorithm>

#include "calls/routes.h"
#include "machine/enter.h"

namespace tilewright::sim {
namespace {

int64_t columns_of(Element element) { return kBlock * 8 / element.bits; }

/// The index of a cell of a matrix whose fractals are that many apart, down and across.
struct Tiling {
  int64_t first;
  int64_t down;
  int64_t across;

  int64_t operator()(int64_t row, int64_t column, int64_t columns) const {
    return ((first + row / kFractalRows * down + column / columns * across) * kFractalRows + row % kFractalRows) *
               columns +
           column % columns;
  }
};

void move_fractals(Instruction& instruction, Port& to, const Tiling& target, Port& from, const Tiling& source,
                   Shape fractals, bool transposes) {
  const int64_t columns = columns_of(from.element());
  if (transposes) {
    for (int64_t row = 0; row < fractals.rows * kFractalRows; ++row) {
      for (int64_t column = 0; column < fractals.columns * columns; ++column)
        instruction.store(to, target(column, row, columns), instruction.load(from, source(row, column, columns)));
    }
  } else {
    for (int64_t i = 0; i < fractals.rows * fractals.columns; ++i) {
      const auto offset = [&](const Tiling& tiling) {
        return (tiling.first + i % fractals.rows * tiling.down + i / fractals.rows * tiling.across) * kFractal;
      };
      instruction.copy(to, offset(target), from, offset(source), kFractal);
    }
  }
  instruction.charge(static_cast<double>(fractals.rows * fractals.columns * kFractal) /
                     instruction.core.chip().operand_bytes_per_cycle(to.place.memory()));
}

/// The fewest fractals that make a square.
Shape square_of(Element element) {
  const int64_t columns = columns_of(element);
  return {std::max<int64_t>(columns / kFractalRows, 1), std::max<int64_t>(kFractalRows / columns, 1)};
}

std::optional<Path> path_to_fractals(Core& core, const Site& site, const Place& dst, const Place& src) {
  const std::optional<Path> path = path_between(core, site, dst, src);
  if (!path || !core.check_range(site, "the element's size in bits", src.element.bits, 4, 32)) return std::nullopt;
  if (dst.memory() == Hardware::L1 || dst.memory() == Hardware::L0B ||
      check_memory(core, site, "dst", dst, Hardware::L0A))
    return path;
  return std::nullopt;
}

}  // namespace

void copy_to_fractals(const Site& site, const Place& dst, const Place& src, const NdToNz& copy) {
  enter(site, [&](Core& core) {
    const std::optional<Path> path = path_between(core, site, dst, src);
    if (!path || !core.check_range(site, "ndNum", copy.matrices, 0, 4095) ||
        !core.check_range(site, "nValue", copy.rows, 0, 16384))
      return;
    if (!core.chip().is_950() &&
        !(core.check_range(site, "dValue", copy.columns, 0, UINT16_MAX) &&
          core.check_range(site, "srcDValue", copy.source_row_stride, 0, UINT16_MAX) &&
          core.check_range(site, "srcNdMatrixStride", copy.source_matrix_stride, 0, UINT16_MAX)))
      return;
    core.issue(path->unit, path->pipe, site, [=](Instruction& instruction) {
      Port& to = instruction.open("dst", dst);
      Port& from = instruction.open("src", src);
      const auto bytes = [&](int64_t elements) { return elements * src.element.bits / 8; };
      for (int64_t matrix = 0; matrix < copy.matrices; ++matrix) {
        for (int64_t row = 0; row < copy.rows; ++row) {
          const int64_t source = bytes(matrix * copy.source_matrix_stride + row * copy.source_row_stride);
          for (int64_t done = 0; done < bytes(copy.columns); done += kBlock) {
            const int64_t target =
                bytes(matrix * copy.matrix_stride) + done * copy.panel_stride + row * copy.row_stride * kBlock;
            const int64_t length = std::min(kBlock, bytes(copy.columns) - done);
            instruction.copy(to, target, from, source + done, length);
            instruction.fill(to, target + length, kBlock - length, Cell{});
          }
        }
      }
    });
  });
}

void load_fractals(const Site& site, const Place& dst, const Place& src, const FractalLoad& load) {
  enter(site, [&](Core& core) {
    const std::optional<Path> path = path_to_fractals(core, site, dst, src);
    if (!path) return;
    if (load.transposes && !load.by_squares &&
        !check_type(core, site, src.element, kShortIntegers | Types{Type::f16, Type::bf16}))
      return;
    core.issue(path->unit, path->pipe, site, [=](Instruction& instruction) {
      Port& to = instruction.open("dst", dst);
      Port& from = instruction.open("src", src);
      const Shape square = load.by_squares ? square_of(src.element) : Shape{1, 1};
      for (int64_t repeat = 0; repeat < load.repeats; ++repeat) {
        const Tiling source{(load.start + repeat * load.source_stride) * square.rows * square.columns, 1, 1};
        const Tiling target{repeat * (1 + load.destination_gap), 1 + load.fractal_gap, 1 + load.fractal_gap};
        move_fractals(instruction, to, target, from, source, square, load.transposes);
      }
    });
  });
}

void load_window(const Site& site, const Place& dst, const Place& src, const WindowLoad& load) {
  enter(site, [&](Core& core) {
    core.check_950(site, "LoadData2DParamsV2");
    const std::optional<Path> path = path_to_fractals(core, site, dst, src);
    if (!path) return;
    const Shape square = square_of(src.element);
    if (load.transposes && (load.rows % square.rows != 0 || load.columns % square.columns != 0))
      core.fail(error(Fault::parameters, "a transposing load takes whole squares"), site,
                text("mStep must be a multiple of ", square.rows, ", and kStep of ", square.columns));
    core.issue(path->unit, path->pipe, site, [=](Instruction& instruction) {
      Port& to = instruction.open("dst", dst);
      const Tiling source{load.first_row + load.first_column * load.source_stride, 1, load.source_stride};
      move_fractals(instruction, to, {0, 1, load.destination_stride}, instruction.open("src", src), source,
                    {load.rows, load.columns}, load.transposes);
    });
  });
}

}  // namespace tilewright::sim
