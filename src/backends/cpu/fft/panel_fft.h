// A forward transform of every lane of a panel. The inverse is had by conjugating on the way in and out.
#pragma once

#include <memory>
#include <vector>

#include "backends/cpu/fft/edge_kernels.h"
#include "backends/cpu/fft/tables.h"
#include "ops/fft.h"

namespace tilewright::cpu {

/// Some of a transform's first and last passes.
struct Edges {
  bool first = false;
  bool last = false;
};

/// A transform whose edges can stand in for the moves of whole columns.
class EdgePasses {
 public:
  /// Those of them that it can do so.
  virtual Edges among(Edges wanted) const = 0;
  virtual void run_first(const PanelColumns& columns, Ahead& ahead) const = 0;
  /// In place, all the passes but those.
  virtual void run_without(Edges edges, std::byte* panel, Ahead& ahead) const = 0;
  virtual void run_last(const PanelColumns& columns, Ahead& ahead) const = 0;
  /// For a kernel that writes the results some other way.
  virtual const EdgePass& last_pass() const = 0;

 protected:
  ~EdgePasses() = default;
};

class PanelFft {
 public:
  virtual ~PanelFft() = default;

  /// Returns where the results are: the panel, or a place in the spare memory.
  virtual std::byte* run(std::byte* panel, std::byte* spare, Ahead& ahead) const = 0;

  /// Null if it has none.
  virtual const EdgePasses* edge_passes() const { return nullptr; }
  Edges edges_among(Edges wanted) const {
    return edge_passes() != nullptr ? edge_passes()->among(wanted) : Edges{};
  }

  /// For that many panels, each with spare memory of its own.
  PanelRow run_row(PanelRow panels, int64_t count, std::byte* spare, Edges without, Ahead& ahead) const {
    if (without.first || without.last) {
      for (int64_t i = 0; i < count; ++i)
        edge_passes()->run_without(without, panels.data + i * panels.pitch, ahead);
      return panels;
    }
    std::byte* const first = run(panels.data, spare, ahead);
    for (int64_t i = 1; i < count; ++i) run(panels.data + i * panels.pitch, spare + i * spare_bytes, ahead);
    return {first, first == panels.data ? panels.pitch : spare_bytes};
  }

  std::vector<Slot> in;   ///< Where the inputs must be.
  std::vector<Slot> out;  ///< Where the results will be.
  /// A complex transform has a point to spare here, both among its inputs and among its results.
  Slot unused = 0;
  int64_t panel_bytes = 0;
  int64_t spare_bytes = 0;
  int64_t table_bytes = 0;
};

std::unique_ptr<PanelFft> make_panel_fft(FftKind kind, int64_t n, const PanelType& type);

// Its parts. If `real`, the length is odd, and the transform is from real to complex.
/// Several lengths are the axes of a complex transform, the innermost first.
std::unique_ptr<PanelFft> make_mixed_radix(const std::vector<int64_t>& lengths, bool real, const PanelType& type);
std::unique_ptr<PanelFft> make_rader(int64_t n, bool real, const PanelType& type);
/// Complex, for a prime times smaller ones that mixed radix can take.
std::unique_ptr<PanelFft> make_rader_rows(int64_t n, const PanelType& type);
/// It gives only the first few results.
std::unique_ptr<PanelFft> make_bluestein(int64_t n, int64_t outputs, const PanelType& type);

}  // namespace tilewright::cpu
