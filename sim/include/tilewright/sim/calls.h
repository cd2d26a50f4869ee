// The simulator's library, as the language's templates call it. It is not for kernels, and may change.
#pragma once

#include <array>
#include <optional>

#include "tilewright/sim/floats.h"
#include "tilewright/sim/terms.h"

namespace AscendC {

enum class CMPMODE : std::uint8_t { LT, GT, EQ, LE, GE, NE };
enum class SELMODE : std::uint8_t { VSEL_CMPMASK_SPR, VSEL_TENSOR_SCALAR_MODE, VSEL_TENSOR_TENSOR_MODE };
enum class ReduceType : std::uint8_t { SUM, MAX, MIN };
enum class ReduceOrder : std::uint8_t { ORDER_VALUE_INDEX, ORDER_INDEX_VALUE, ORDER_ONLY_VALUE, ORDER_ONLY_INDEX };
enum class DataCopyMVType : std::uint8_t { UB_TO_OUT, OUT_TO_UB };
enum class CO2Layout : std::uint8_t { NZ, ROW_MAJOR, COLUMN_MAJOR };

struct LoopModeParams {
  std::uint32_t loop1Size = 0;
  std::uint32_t loop2Size = 0;
  std::uint64_t loop1SrcStride = 0;
  std::uint64_t loop1DstStride = 0;
  std::uint64_t loop2SrcStride = 0;
  std::uint64_t loop2DstStride = 0;
};

}  // namespace AscendC

enum QuantMode_t : std::uint8_t { NoQuant, F322F16, F322BF16, DEQF16, VDEQF16, REQ8, VREQ8 };

namespace tilewright::sim {

using AscendC::CMPMODE;
using AscendC::CO2Layout;
using AscendC::ReduceOrder;
using AscendC::ReduceType;
using AscendC::SELMODE;

// ---- The kernel and its core

struct Identity {
  bool is_cube;
  int64_t block;  ///< As GetBlockIdx counts.
  int64_t blocks;
  int64_t sub_block;
  int64_t sub_blocks;
  uint64_t tiling_key;
};
Identity identity();
bool is_cube_core(const Site& site);

/// The registers that only a kernel reads back.
struct Registers {
  uint64_t control = 0;
  void* system_workspace = nullptr;
};
Registers& registers();

/// Puts the mask and atomic modes back to their defaults.
void reset_modes(const Site& site);
void fail_assertion(const Site& site, const char* text);
void warn_narrowed(std::source_location where, int64_t given, int64_t kept);
void read_tiling(const Site& site, void* to, const void* from, std::size_t bytes);

// ---- The scalar unit

double round_to_whole(double value, RoundMode mode);

void read_scalar(const Site& site, const Place& place, void* value);
void write_scalar(const Site& site, const Place& place, const void* value);
/// Whether it was read or written is decided later, by whether it has changed.
void* refer_to_scalar(const Site& site, const Place& place);
/// From here on, the memory may be written unseen.
uint64_t expose_address(const Site& site, const Place& place);
Place place_at(const Site& site, uint64_t address);
/// Without a place, for the whole cache.
void clean_cache(const Site& site, const std::optional<Place>& place);

// ---- Buffers and queues

inline constexpr int kThePipe = -1;  ///< In place of a pool: the core's own memories.

struct Route {
  TPosition from;
  TPosition to;
};

void open_pipe(const Site& site);
void reset_pool(const Site& site, int pool);
int add_pool(const Site& site, int parent, TPosition position, int64_t bytes, int most_buffers,
             std::optional<int> shared);
Place add_buffer(const Site& site, int pool, TPosition position, int64_t bytes);
int add_queue(const Site& site, int pool, Route route, int depth, int64_t buffers, int64_t bytes);
Place allocate_tensor(const Site& site, int queue);
void enqueue(const Site& site, int queue, const Place& tensor, std::optional<Route> route);
Place dequeue(const Site& site, int queue, const Place& wanted);
void free_tensor(const Site& site, int queue, const Place& tensor);
void free_queue_events(const Site& site, int queue);

struct QueueCounts {
  int queued;
  int idle;
};
QueueCounts count_queue(const Site& site, int queue);

// ---- Synchronisation

struct Event {
  pipe_t from;
  pipe_t to;
};

void set_flag(const Site& site, Event event, int id);
void wait_flag(const Site& site, Event event, int id);
void pipe_barrier(const Site& site, pipe_t pipe);
int find_event_id(const Site& site, Event event, bool reserve);
void release_event_id(const Site& site, Event event, int id);

int allocate_mutex(const Site& site);
void release_mutex(const Site& site, int id);
void lock_mutex(const Site& site, pipe_t pipe, int id);
void unlock_mutex(const Site& site, pipe_t pipe, int id);

/// `cores` is how many take part, or 0 for all.
void sync_all(const Site& site, bool vector_cores_only, int64_t cores);
void set_cross_core_flag(const Site& site, int mode, pipe_t pipe, int id);
void wait_cross_core_flag(const Site& site, pipe_t pipe, int id);

// ---- Copies

struct Bursts {
  int64_t count;
  int64_t length;
  int64_t source_gap;
  int64_t destination_gap;
};

struct Filler {
  bool has_value = false;
  int64_t left = 0;
  int64_t right = 0;
  uint64_t bits = 0;
};

struct NdLoop {
  int64_t source_stride;
  int64_t destination_stride;
  int64_t size;
  int64_t left;
  int64_t right;
};

struct NdCopy {
  int rank;
  std::array<NdLoop, 5> loops;       ///< The innermost first.
  std::optional<uint64_t> constant;  ///< Without one, the edge is repeated.
};

void copy_elements(const Site& site, const Place& dst, const Place& src, int64_t count);
void copy_blocks(const Site& site, const Place& dst, const Place& src, const Bursts& bursts);
void copy_padded(const Site& site, const Place& dst, const Place& src, const Bursts& bursts, const Filler& filler,
                 bool compact);
void copy_nd(const Site& site, const Place& dst, const Place& src, const NdCopy& copy);
void fill_global(const Site& site, const Place& dst, int64_t count, uint64_t bits);
void set_pad_value(const Site& site, uint64_t bits);
void set_loop_mode(const Site& site, AscendC::DataCopyMVType direction,
                   const std::optional<AscendC::LoopModeParams>& loops);
void set_atomic(const Site& site, std::optional<ReduceType> update, Element element);

// ---- The vector unit

void set_counter_mode(const Site& site, bool on);
void set_mask(const Site& site, const Lanes& lanes);

/// The site's name picks the formula.
void elementwise(const Site& site, const Operand& dst, const Operand& a, const Operand& b, const Lanes& lanes,
                 const std::optional<Place>& scratch = {});

void set_dequantisation_scale(const Site& site, double scale);
void cast(const Site& site, const Operand& dst, const Operand& src, RoundMode mode, const Lanes& lanes);
/// Without a destination, into the compare register.
void compare(const Site& site, const std::optional<Place>& dst, const Operand& a, const Operand& b, CMPMODE mode,
             const Lanes& lanes);
/// Without bits, from the compare register.
void select(const Site& site, const Operand& dst, const std::optional<Place>& bits, const Operand& a,
            const Operand& b, SELMODE mode, const Lanes& lanes);
void move_compare_register(const Site& site, const Place& tensor, bool into_tensor);

/// To one result.
void reduce_all(const Site& site, ReduceType type, const Place& dst, const Operand& src, const Place& scratch,
                bool with_index, const Lanes& lanes);
/// To one result for each repeat, block or pair. `dst_stride` counts the results of a whole repeat.
enum class Group : std::uint8_t { repeat, block, pair };
void reduce_groups(const Site& site, ReduceType type, Group group, const Place& dst, int64_t dst_stride,
                   const Operand& src, ReduceOrder order, const Lanes& lanes);
/// Of a matrix whose rows start on blocks, along them or across them.
void reduce_matrix(const Site& site, ReduceType type, const Place& dst, const Place& src, int64_t rows,
                   int64_t columns, bool along_rows);
/// The result of the last ReduceSum.
uint64_t read_accumulator(const Site& site);

struct Shape {
  int64_t rows;
  int64_t columns;
};

struct Compaction {
  std::optional<Place> pattern;
  int fixed_pattern;
  int64_t pattern_stride;
  std::optional<int64_t> elements_per_repeat;
  int64_t repeats;
};

struct BlockLists {
  std::array<Place, 16> dst;
  std::array<Place, 16> src;
  bool dst_high_half;
  bool src_high_half;
  int64_t repeats;
  int64_t dst_stride;
  int64_t src_stride;
};

void spread_over_blocks(const Site& site, const Operand& dst, const Place& src, int64_t repeats);
void broadcast_matrix(const Site& site, const Place& dst, Shape to, const Place& src, Shape from);
/// `indexed` is the source of a gather, or the destination of a scatter.
void gather_or_scatter(const Site& site, bool scatters, const Operand& dense, const Place& indexed,
                       const Place& offsets, int64_t base, const Lanes& lanes);
uint64_t compact(const Site& site, const Place& dst, const Operand& src, const Compaction& how);
void transpose_tile(const Site& site, const Place& dst, const Place& src);
void transpose_blocks(const Site& site, const BlockLists& lists);

// ---- The cube path

struct NdToNz {
  int64_t matrices;
  int64_t rows;
  int64_t columns;
  int64_t source_matrix_stride;
  int64_t source_row_stride;
  int64_t panel_stride;
  int64_t row_stride;
  int64_t matrix_stride;
};

struct FractalLoad {
  int64_t start;
  int64_t repeats;
  int64_t source_stride;
  int64_t destination_gap;
  int64_t fractal_gap = 0;
  bool transposes = false;
  bool by_squares = false;  ///< As LoadDataWithTranspose counts.
};

struct WindowLoad {
  int64_t first_row;  ///< This and the next three are in fractals.
  int64_t first_column;
  int64_t rows;
  int64_t columns;
  int64_t source_stride;
  int64_t destination_stride;
  bool transposes;
};

struct Product {
  int64_t m;
  int64_t n;
  int64_t k;
  int unit_flag;
  bool from_zero;
  bool from_bias_table;
  bool allows_vector;
  bool pads_k;
};

struct WriteBack {
  CO2Layout layout;
  int64_t n;
  int64_t m;
  int64_t source_stride;
  int64_t destination_stride;  ///< In elements.
  bool relu;
  QuantMode_t mode;
  uint64_t scale_word;
  int64_t matrices;
  int64_t source_matrix_stride;  ///< In elements.
  int64_t destination_matrix_stride;
  int unit_flag;
  bool splits_channels;
  int dual = 0;
  int sub_block = 0;
};

void copy_to_fractals(const Site& site, const Place& dst, const Place& src, const NdToNz& copy);
void load_fractals(const Site& site, const Place& dst, const Place& src, const FractalLoad& load);
void load_window(const Site& site, const Place& dst, const Place& src, const WindowLoad& load);
void multiply(const Site& site, const Place& c, const Place& a, const Place& b, const std::optional<Place>& bias,
              const Product& product);
void write_back(const Site& site, const Place& dst, const Place& src, const std::optional<Place>& scales,
                const WriteBack& how);

}  // namespace tilewright::sim
