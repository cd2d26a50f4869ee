// One long sequence as a matrix, row after row. Its columns are transformed, a panel at a time, twiddled and turned
// into the lanes of a second set of panels, which are transformed in their turn.
//
// From real to complex, the first step gives only half of its results, and those beyond the sequence's middle are
// stored as their mirror images. From complex to real it is the other way round.
#pragma once

#include <functional>

#include "backends/cpu/fft/panel_fft.h"
#include "backends/cpu/fft/port.h"
#include "plan/kernel.h"

namespace tilewright::cpu {

struct MatrixShape {
  int64_t rows = 1;
  int64_t columns = 1;
  double cycles = 0;
};

/// The quickest for a sequence of adjacent items; with infinite cycles if a side would be far too long.
MatrixShape choose_shape(FftKind kind, int64_t n, const PanelType& type);
MatrixShape shape_of(FftKind kind, int64_t rows, int64_t columns, const PanelType& type);

class MatrixFft {
 public:
  /// The sequence that is read, or the one that is written.
  struct End {
    Format format;
    Step step;
    int64_t count;  ///< Further inputs are 0, and further results are dropped.
    bool conjugate = false;
    double scale = 1;
    /// If there is one, what each item in the panels is multiplied by.
    std::function<Number(int64_t)> factor{};
    /// If it is Hermitian, its length: the first item and any in the very middle are then real.
    int64_t hermitian_length = 0;
  };

  MatrixFft(FftKind kind, const MatrixShape& shape, const End& from, const End& to, const PanelType& type,
            int workers);

  /// In the default floating-point mode, with all the workers. The two places may be the same. The ranges are
  /// prefetched if there is only one.
  void run(Place from, Place to, const Launch& launch, Ahead& ahead) const;

  int64_t workspace_bytes() const { return turned_bytes_ + workers_ * scratch_bytes_; }
  int64_t table_bytes() const;

 private:
  /// A step's transforms, and its end of the sequence, in which an item's index is lane + item * pitch.
  class Side {
   public:
    Side(Port::Way way, FftKind kind, int64_t length, int64_t pitch, bool halved, const End& end,
         const PanelType& type, int workers);

    Range lanes_of(int64_t task) const;
    /// The passes that load and store do on the way.
    Edges edges_of(Range lanes) const { return lanes.end() <= whole_lanes_ ? edges_ : Edges{}; }
    void load(Place sequence, Range lanes, PanelRow panels, Ahead& ahead) const;
    void store(Place sequence, Range lanes, PanelRow panels, Ahead& ahead) const;
    int64_t table_bytes() const { return fft->table_bytes + factors_.bytes(); }

    std::unique_ptr<PanelFft> fft;
    int64_t all_lanes;
    int64_t panel_pitch;
    int64_t panels_per_task;
    int64_t tasks;

   private:
    PanelColumns columns_of(Place sequence, Range lanes, PanelRow panels) const;
    void move(Place sequence, Range lanes, PanelRow panels) const;
    void move_items(Place sequence, Range lanes, PanelRow panels, Range items, bool mirrored) const;
    void multiply(Range lanes, PanelRow panels) const;
    void make_real(Range lanes, PanelRow panels) const;

    bool loads_;
    int64_t length_;
    int64_t pitch_;
    bool halved_;
    End end_;
    PanelType type_;
    const Slot* slots_;
    Port port_;
    int64_t factor_items_;
    Table factors_;
    int64_t whole_lanes_;
    Edges edges_;
  };

  void first_step(Place from, int64_t task, std::byte* turned, std::byte* scratch, Ahead& ahead) const;
  void second_step(Place to, int64_t task, std::byte* turned, std::byte* scratch, Ahead& ahead) const;

  int64_t lanes_;
  int64_t point_bytes_;
  int workers_;
  Side first_;
  Side second_;
  void (*turn_)(const PanelTurn&);
  bool factored_;
  Table lane_twiddles_;
  Table panel_twiddles_;
  int64_t runs_;  ///< The second step's panels.
  int64_t turned_bytes_;
  int64_t scratch_bytes_;
};

}  // namespace tilewright::cpu
