// One run of a kernel: its cores, which take turns, and all that they share.
#pragma once

#include <exception>
#include <list>
#include <memory>

#include "machine/core.h"
#include "machine/fibre.h"

namespace tilewright::sim {

/// The cores of one block, with their memories.
struct Team {
  int seat;  ///< Its place on the chip. With more blocks than places, they come in waves.
  std::vector<std::unique_ptr<Core>> cores{};  ///< The cube core first.
  std::array<std::optional<LocalMemory>, kMemories> memories{};
};

/// Where signals from several cores meet before they go on.
struct Gate {
  std::map<int64_t, std::deque<Clock>> waiting;  ///< By sender.
  Site last_set{};
};

class Launch {
 public:
  Launch(const std::function<void()>& kernel, const Options& given, std::optional<Cores> cores, Findings& found);

  /// Returns the cores to start again with, if these turned out to be the wrong ones.
  std::optional<Cores> run();
  Timeline timeline();

  /// The first call that names an architecture decides on the chip.
  void adopt(Core& core, const Site& site);
  const Chip& chip() const { return *chip_; }
  const Cores& cores() const { return cores_; }
  bool is_mixed() const { return cores_.cube > 0 && cores_.vector > 0; }
  bool auto_sync(const Site& site) const { return options.auto_sync.value_or(site.auto_sync); }
  /// The share of GM's bandwidth that a core has, in bytes per cycle.
  double bandwidth_share() const;

  void declare(Cores cores);
  /// Starts again with those, if nobody chose these and nothing has been written yet.
  void guess(Cores cores);

  /// Also the measure of progress.
  uint64_t next_number() { return ++number_; }
  /// Lets the other cores run until `is_over`.
  void block(Core& core, std::function<bool()> is_over);
  // A core that keeps reading the same addresses must let the others write them, and must not spin for ever.
  void note_access(Core& core, int64_t address, bool reads_global);
  void watch_polling(Core& core, const Site& site);
  /// Those that have started and not yet left the chip.
  std::vector<Core*> resident_cores() const;

  void note_use(Hardware memory, int64_t end);
  void note_event(const Core& core, pipe_t pipe, const Site& site, double start, double cycles);

  /// Whether it has run on vector cores for want of any word about its cores.
  bool has_default_cores() const { return !are_cores_chosen_; }

  const Options& options;
  Findings& findings;
  GlobalMemory global;
  std::map<std::array<int64_t, 4>, Gate> gates;
  std::optional<Site> question_of_kind;  ///< An ASCEND_IS_AIC or ASCEND_IS_AIV.
  std::optional<Site> all_core_barrier;
  std::optional<Site> use_of_barrier_ids;
  /// Each PipeBarrier<PIPE_ALL>, and whether it ever had anything to wait for.
  std::map<std::pair<std::string_view, unsigned>, std::pair<Site, bool>> full_barriers;

 private:
  struct Runner {
    Runner(Core& whose, std::function<void()> body) : core(whose), fibre(std::move(body)) {}

    Core& core;
    Fibre fibre;
    std::function<bool()> is_unblocked{};
  };

  int64_t seats() const;
  bool seat_next_team();
  bool give_turns();
  void retire_teams();
  void run_core(Core& core);
  void report_deadlock();
  void stop_all();

  const std::function<void()>& kernel_;
  Cores cores_;
  bool are_cores_chosen_;
  std::optional<Cores> better_cores_;
  const Chip* chip_;
  std::optional<Site> first_call_;
  uint64_t number_ = 0;
  int64_t polls_ = 0;
  uint64_t writes_seen_ = 0;
  bool is_stopping_ = false;
  std::exception_ptr thrown_;

  int64_t next_block_ = 0;
  std::list<Team> teams_;
  std::list<Runner> runners_;
  std::map<int, double> vacated_;  ///< The seats that are empty again, and since when.
  int seats_used_ = 0;

  std::array<std::array<double, kPipes>, 2> busy_{};  ///< By whether the core is a cube core.
  std::array<int64_t, kMemories> peaks_{};
  double end_ = 0;
  std::vector<Timeline::Event> events_;
};

/// The core that this thread is running, or null.
Core* running_core();

/// Leaves the kernel without unwinding it: its destructors may make calls, and must not throw.
[[noreturn]] void leave_kernel();

}  // namespace tilewright::sim
