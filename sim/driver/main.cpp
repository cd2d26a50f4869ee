// tilewright-ascendc: g++, with the simulator's flags and Ascend C's launches. It has g++ preprocess apart and run
// every step through this same program, which rewrites the source on its way into the compiler proper.
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <sstream>
#include <stdexcept>
#include <vector>

#include "driver/rewrite.h"

namespace {

namespace fs = std::filesystem;
using Words = std::vector<std::string>;

constexpr std::string_view kStep = "--tilewright-step";
constexpr const char* kUsage = R"(usage: tilewright-ascendc [options] g++'s arguments...
Builds Ascend C programs for Tilewright's simulator. Files named *.asc are C++ too.
  --npu-arch=dav-2201|dav-3510   Ascend 910B (the default) or 950
  --cce-auto-sync=on|off         the vendor compiler's automatic synchronisation (on)
TILEWRIGHT_CXX names the g++ to use.
)";

[[noreturn]] void become(Words command) {
  std::vector<char*> arguments;
  for (std::string& word : command) arguments.push_back(word.data());
  arguments.push_back(nullptr);
  execvp(arguments[0], arguments.data());
  throw std::runtime_error("cannot run " + command[0] + ": " + std::strerror(errno));
}

void rewrite_file(const fs::path& path) {
  std::ostringstream source;
  source << std::ifstream(path).rdbuf();
  const std::string rewritten = tilewright::sim::rewrite(source.view());
  if (rewritten != source.view() && !(std::ofstream(path) << rewritten << std::flush))
    throw std::runtime_error("cannot write " + path.string());
}

[[noreturn]] void run_step(const Words& command) {
  const auto flag = std::ranges::find(command, "-fpreprocessed");
  if (fs::path(command.at(0)).filename() == "cc1plus" && command.end() - flag > 1) rewrite_file(flag[1]);
  become(command);
}

Words translated(const std::string& word) {
  if (word == "--npu-arch=dav-2201" || word == "--npu-arch=dav-3510")
    return {"-D__NPU_ARCH__=" + word.substr(word.size() - 4)};
  if (word == "--cce-auto-sync" || word == "--cce-auto-sync=on" || word == "--cce-auto-sync=off")
    return {word.ends_with("off") ? "-DTILEWRIGHT_SIM_AUTO_SYNC=0" : "-DTILEWRIGHT_SIM_AUTO_SYNC=1"};
  if (word.starts_with("--npu-arch") || word.starts_with("--cce-auto-sync"))
    throw std::runtime_error("unknown option " + word + "\n" + kUsage);
  if (word.ends_with(".asc") && !word.starts_with('-')) return {"-x", "c++", word, "-x", "none"};
  return {word};
}

[[noreturn]] void run_compiler(const Words& given) {
  const fs::path self = fs::read_symlink("/proc/self/exe");
  const std::string libraries = (self.parent_path() / TILEWRIGHT_LIBRARIES_FROM_PROGRAMS).lexically_normal();
  const std::string simulator = libraries + "/tilewright-sim";
  const std::string runtime = libraries + "/tilewright-cann";
  const char* const compiler = std::getenv("TILEWRIGHT_CXX");
  Words command{compiler == nullptr ? "g++" : compiler,
                "-std=c++20",
                "-no-integrated-cpp",
                "-wrapper",
                self.string() + "," + std::string(kStep),
                "-DTILEWRIGHT_ASCENDC",
                "-include",
                "tilewright/sim/launch.h"};
  for (const std::string& word : given) std::ranges::copy(translated(word), std::back_inserter(command));
  for (const std::string& home : {simulator, runtime})
    command.insert(command.end(),
                   {"-I" + home + "/include", "-L" + home + "/lib64", "-Wl,-rpath," + home + "/lib64"});
  command.insert(command.end(), {"-ltilewright_sim", "-ltilewright_acl"});
  become(command);
}

}  // namespace

int main(int count, char** words) try {
  const Words given(words + 1, words + count);
  if (given.empty() || given[0] == "--help") {
    std::fputs(kUsage, given.empty() ? stderr : stdout);
    return given.empty() ? 2 : 0;
  }
  if (given[0] == kStep) run_step({given.begin() + 1, given.end()});
  run_compiler(given);
} catch (const std::exception& error) {
  std::fprintf(stderr, "tilewright-ascendc: %s\n", error.what());
  return 2;
}
