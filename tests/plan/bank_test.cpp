#include <sys/resource.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <thread>

#include "plan/bank_file.h"
#include "plan/plan_state.h"
#include "support/calls.h"
#include "support/samples.h"

namespace tilewright::testing {
namespace {

namespace fs = std::filesystem;

constexpr double kMoment = 1e-6;

class TunedBank : public ::testing::Test {
 protected:
  TunedBank() { fs::create_directory(folder_); }
  ~TunedBank() override {
    use_bank("");
    fs::remove_all(folder_);
  }

  std::string text() const {
    std::ifstream file(path_);
    return {std::istreambuf_iterator<char>(file), {}};
  }

  void write(std::string_view text) const { std::ofstream(path_) << text; }

  static Plan matrix(const PlanOptions& how = {}) { return plan_transpose({DType::f32, {64, 48}}, {}, how); }
  static const BankKey& key_of(const Plan& plan) { return detail::state_of(plan).tunable->key; }

  void bank(const Plan& plan, const Choice& choice) const {
    add_to_bank_file(path_, key_of(plan), {choice});
    use_bank(path_);
  }

  fs::path folder_ = fs::temp_directory_path() / ("tilewright-bank-" + std::to_string(getpid()));
  std::string path_ = folder_ / "bank.json";
};

bool says(const Plan& plan, std::string_view words) { return plan.explain().find(words) != std::string::npos; }

void expect_right(const Operator& op, const Plan& plan) {
  SCOPED_TRACE(plan.explain());
  const SampleInputs inputs(plan);
  const Values expected = inputs.values_from(sample_plan(op, 2, {.backend = Backend::reference}));
  const Values actual = inputs.values_from(plan);
  ASSERT_EQ(actual.size(), expected.size());
  const double bound = 2e-5 * largest_magnitude(expected);
  for (std::size_t i = 0; i < actual.size(); ++i) ASSERT_NEAR(actual[i], expected[i], bound);
}

TEST_F(TunedBank, EveryOperatorIsTunedAndFoundAgain) {
  use_bank(path_);
  std::vector<std::string> winners;
  for (const Operator& op : operators()) {
    const Plan plan = sample_plan(op, 2);
    EXPECT_FALSE(is_tuned(plan));
    int trials = 0;
    const auto count = [&](const Trial& trial) {
      EXPECT_EQ(trial.number, ++trials);
      EXPECT_TRUE(trial.number <= trial.most && trial.seconds > 0 && trial.planner_seconds > 0);
    };
    const Plan tuned = tune(plan, {.seconds = kMoment, .progress = count});
    EXPECT_GT(trials, 5);
    expect_right(op, tuned);
    winners.push_back(tuned.explain());
  }
  use_bank(path_);
  for (std::size_t i = 0; i < winners.size(); ++i) EXPECT_EQ(sample_plan(operators()[i], 2).explain(), winners[i]);
  EXPECT_NE(winners[0].find("yes, from the bank " + path_), std::string::npos);
}

TEST_F(TunedBank, AnyValidEntryGivesARightResult) {
  for_random_cases(8, [&](Random& random) {
    for (const Operator& op : operators()) {
      const Plan plan = sample_plan(op, 2);
      const auto& candidates = plan.explanation().candidates;
      const auto size = [&](int most_bits) {
        return random.between(256, std::int64_t{1} << random.between(8, most_bits));
      };
      add_to_bank(key_of(plan), {{candidates[random.between(0, std::ssize(candidates) - 1)].name,
                                  {size(20), size(26), size(40)}}});
      expect_right(op, sample_plan(op, 2));
    }
  });
}

TEST_F(TunedBank, AnEntrySteersOnlyItsOwnProblemOnAnyNumberOfThreads) {
  const Plan before = matrix();
  bank(before, Choice::of("elements", before.target()));
  Target other = host_target();
  other.cores += 5;
  for (const Plan& plan : {matrix(), matrix({.target = other}), matrix({.output_strides = {{64, 1}}})})
    EXPECT_TRUE(is_tuned(plan) && plan.strategy() == "elements" && says(plan, "chosen by the tuner"));
  EXPECT_NE(before.strategy(), "elements");
  EXPECT_FALSE(is_tuned(matrix({.strategy = "tiles"})));
  EXPECT_FALSE(is_tuned(matrix({.backend = Backend::reference})));
  EXPECT_FALSE(is_tuned(matrix({.output_strides = {{70, 1}}})));
  EXPECT_FALSE(is_tuned(plan_transpose({DType::f32, {64, 49}})));
  other.l2_bytes /= 2;
  EXPECT_TRUE(!is_tuned(matrix({.target = other})) && says(matrix({.target = other}), "only for another target"));
  use_bank("");
  EXPECT_EQ(matrix().explain(), before.explain());
}

TEST_F(TunedBank, AStrategyThatDoesNotApplyIsPassedOver) {
  for (const char* const name : {"contiguous", "a later one"}) {
    bank(matrix(), Choice::of(name, host_target()));
    EXPECT_TRUE(!is_tuned(matrix()) && says(matrix(), "'" + std::string(name) + "', which does not apply"));
  }
  EXPECT_EQ(read_bank(path_).entries.size(), 1);
}

TEST_F(TunedBank, ABadFileIsNamedWithItsCauseAndLeftAlone) {
  bank(matrix(), Choice::of("elements", host_target()));
  const std::string good = text();
  const auto with = [&](std::string_view from, std::string_view to) {
    return std::string(good).replace(good.find(from), from.size(), to);
  };
  for (const auto& [bad, cause] : std::initializer_list<std::pair<std::string, std::string_view>>{
           {good.substr(0, 90), "stops being JSON at byte 91"},
           {"[1]", "is no bank"},
           {R"({"name": "x"})", "is no bank"},
           {std::string(100'000, '['), "nested too deeply"},
           {"1e999", "too large"},
           {with(R"("version":1)", R"("version":"1")"), "\"version\""},
           {with(R"("version":1)", R"("version":2)"), "version 2, from a newer"},
           {with("entries", "entrees"), "not a list"},
           {with("[\n", "[7,"), "entry 1 needs a string"},
           {with(R"("elements")", "5"), "as its \"strategy\""},
           {with(R"("caches":[)", R"("caches":[-)"), "\"caches\" of entry 1"},
           {with(R"("caches":[)", R"("caches":[1024,)"), "\"caches\" of entry 1"}}) {
    write(bad);
    const ErrorCode code = cause.ends_with("newer") ? ErrorCode::unsupported : ErrorCode::invalid_argument;
    EXPECT_TRUE(fails_with([&] { use_bank(path_); }, {path_, cause}, code));
    EXPECT_TRUE(
        fails_with([&] { add_to_bank({"a", "b", "c"}, {Choice::of("d", host_target())}); }, {path_, cause}, code));
    EXPECT_TRUE(is_tuned(matrix()) && text() == bad);
  }
  EXPECT_TRUE(fails_with([&] { use_bank(folder_); }, {"not a regular file"}));
  use_bank(folder_ / "missing" / "bank.json");
  EXPECT_TRUE(fails_with([&] { tune(matrix(), {kMoment}); }, {"cannot be written", "No such file"}));
}

TEST_F(TunedBank, AWriteKeepsLinksPermissionsAndWhatItDoesNotKnow) {
  write(R"({"format": "tilewright tuned bank", "version": 1, "note": "mine", "entries": [
    {"operator": "later", "arguments": "0", "target": "sve", "strategy": "s", "caches": [256, 256, 256], "more": 7}]})");
  fs::permissions(path_, fs::perms::owner_read | fs::perms::owner_write);
  fs::create_symlink("bank.json", folder_ / "link");
  use_bank(folder_ / "link");
  tune(matrix(), {kMoment});
  EXPECT_TRUE(fs::is_symlink(folder_ / "link"));
  EXPECT_EQ(fs::status(path_).permissions(), fs::perms::owner_read | fs::perms::owner_write);
  for (const char* const kept : {R"("note":"mine")", R"("more":7)", R"("operator":"transpose")"})
    EXPECT_NE(text().find(kept), std::string::npos) << text();
}

TEST_F(TunedBank, AnySpellingOfTheSameJsonIsTheSameBank) {
  write(
      "\xEF\xBB\xBF{ \"entries\" : [\r\n\t{\"caches\": [256, 512, 1024], \"extra\": {\"strategy\": [\"]\", "
      "{}]},\r\n"
      R"( "op\u0065rator": "a \"b\", {c}: \\", "arguments": "", "target": "\u00e9", "strategy": "s"} ],)"
      "\r\n \"version\": 1, \"format\": \"tilewright tuned bank\" }\r\n");
  const BankKey key{R"(a "b", {c}: \)", "", "\xC3\xA9"};
  for (const std::size_t entries : {1, 2}) {
    const Bank bank = read_bank(path_);
    ASSERT_EQ(bank.entries.size(), entries);
    EXPECT_EQ(bank.entries.at(key).choice, (Choice{"s", {256, 512, 1024}}));
    add_to_bank_file(path_, key_of(matrix()), {Choice::of("tiles", host_target())});
  }
}

TEST_F(TunedBank, AFileMayHave64MiBAndNoMore) {
  write(R"({"format":"tilewright tuned bank","version":1,"entries":[]})");
  fs::resize_file(path_, 64 << 20);
  EXPECT_TRUE(read_bank(path_).entries.empty());
  fs::resize_file(path_, (64 << 20) + 1);
  EXPECT_TRUE(fails_with([&] { use_bank(path_); }, {path_, "at most 64 MiB"}));
}

TEST_F(TunedBank, ALimitOnFileSizeIsAnErrorAndNoSignal) {
  use_bank(path_);
  rlimit usual{};
  getrlimit(RLIMIT_FSIZE, &usual);
  const rlimit tight{10, usual.rlim_max};
  setrlimit(RLIMIT_FSIZE, &tight);
  const auto failed = fails_with([&] { tune(matrix(), {kMoment}); }, {path_, "cannot be written", "limit"});
  setrlimit(RLIMIT_FSIZE, &usual);
  EXPECT_TRUE(failed);
  EXPECT_FALSE(fs::exists(path_ + ".new"));
}

TEST_F(TunedBank, ConcurrentWritersLoseNothingAndReadersSeeWholeFiles) {
  use_bank(path_);
  std::vector<std::jthread> writers;
  writers.reserve(4);
  for (int writer = 0; writer < 4; ++writer) {
    writers.emplace_back([&, writer] {
      for (int i = 1; i <= 10; ++i) {
        add_to_bank({"op", std::to_string(writer), std::to_string(i)}, {Choice::of("s", host_target())});
        EXPECT_GE(read_bank(path_).entries.size(), i);
      }
    });
  }
  writers.clear();
  EXPECT_EQ(read_bank(path_).entries.size(), 40);
  EXPECT_EQ(current_bank()->entries.size(), 40);
}

TEST_F(TunedBank, OnlyPlainPlansAreTunedAndAStoppedTuningKeepsNothing) {
  const Tensor x({DType::f32, {1, 1, 1}});
  for (const Plan& plan : {matrix({.strategy = "tiles"}), matrix({.backend = Backend::reference}),
                           plan_conv(x.desc(), x.desc(), {}, {}).with_constant_weight(x.view())})
    EXPECT_TRUE(fails_with([&] { tune(plan); }, {"tune", "cpu back end"}, ErrorCode::unsupported));
  EXPECT_TRUE(fails_with([&] { tune(matrix(), {0}); }, {"seconds is 0"}));
  const std::array wrong{x.view()};
  EXPECT_TRUE(fails_with([&] { tune(matrix(), {.inputs = wrong}); }, {"x is float32 (1, 1, 1)"}));
  EXPECT_THROW(tune(matrix(), {.progress = [](const Trial&) { throw std::logic_error("stop"); }}),
               std::logic_error);
  EXPECT_FALSE(is_tuned(tune(plan_transpose({DType::f32, {0, 3}}))));
  EXPECT_TRUE(current_bank()->entries.empty());
}

// Version 1 banks are in users' hands: never rewrite this file. It has one entry for each operator of its time.
TEST_F(TunedBank, MadeUpIndicesFitTheShortestAxis) {
  use_bank(path_);
  EXPECT_TRUE(is_tuned(tune(plan_take({DType::f32, {1, 8}}, {DType::i64, {64}}, {}), {.seconds = kMoment})));
}

TEST_F(TunedBank, AnEntryIsFoundByEverySpellingAndAnOlderOneByItsOwn) {
  const TensorDesc x(DType::f32, {1, 8, 12, 12});
  const TensorDesc weight(DType::f32, {8, 8, 3, 3});
  const auto padded = [&](const Padding& padding) { return plan_conv(x, weight, {}, {.padding = padding}); };
  const Choice choice = Choice::of("position_lanes", host_target());
  bank(padded({1, 1}), choice);
  EXPECT_TRUE(is_tuned(padded(1)) && is_tuned(padded({1, 1})));

  // The release made the digest of a call from its arguments as they were spelt. This one is for padding (2, 2).
  BankKey older = key_of(padded(2));
  older.arguments = "f8914882b1a65279";
  add_to_bank_file(path_, older, {choice});
  use_bank(path_);
  EXPECT_FALSE(is_tuned(padded(2)));
  EXPECT_TRUE(is_tuned(padded({2, 2})));
}

TEST_F(TunedBank, EveryEntryOfAVersion1FileIsStillFound) {
  use_bank(TILEWRIGHT_BANK_FIXTURE);
  const Target target{"fixture", InstructionSet::sse4, 2, 32 << 10, 512 << 10, 8 << 20};
  // A build without those kernels can still compare the digests, with a plan for this machine.
  const bool has_kernels = std::ranges::count(instruction_sets(), target.isa) > 0;
  EXPECT_EQ(current_bank()->entries.size(), 36);
  for (const auto& [key, entry] : current_bank()->entries) {
    const Operator& op = find_operator(key.op);
    const Plan here = sample_plan(op, 2);
    EXPECT_EQ(key_of(here).arguments, key.arguments) << key.op;
    const auto& candidates = here.explanation().candidates;
    EXPECT_EQ(std::ranges::count(candidates, entry.choice.strategy, &Explanation::Candidate::name), 1) << key.op;
    if (!has_kernels) continue;
    const Plan plan = sample_plan(op, 2, {.target = target});
    EXPECT_TRUE(is_tuned(plan) && plan.strategy() == entry.choice.strategy) << plan.explain();
    expect_right(op, plan);
  }
}

}  // namespace
}  // namespace tilewright::testing
