#include "plan/bank.h"

#include <pthread.h>

#include <atomic>
#include <cstdlib>
#include <mutex>

#include "core/fail.h"
#include "plan/bank_file.h"
#include "plan/target.h"

namespace tilewright {
namespace {

constinit std::mutex bank_mutex;
// Never destroyed, as the plan cache is not.
constinit std::shared_ptr<const Bank>* bank_in_use = nullptr;
constinit std::atomic<int64_t> generation = 0;

[[maybe_unused]] const int fork_handlers =
    pthread_atfork([] { bank_mutex.lock(); }, [] { bank_mutex.unlock(); }, [] { bank_mutex.unlock(); });

/// Only under the lock.
void replace(Bank next) {
  auto made = std::make_shared<const Bank>(std::move(next));
  if (bank_in_use == nullptr) bank_in_use = new std::shared_ptr<const Bank>;
  *bank_in_use = std::move(made);
}

/// FNV-1a. Banks hold it, so it must never change.
std::string digest_of(std::string_view bytes) {
  std::uint64_t hash = 0xCBF29CE484222325;
  for (const unsigned char byte : bytes) hash = (hash ^ byte) * 0x100000001B3;
  std::string text;
  for (int shift = 60; shift >= 0; shift -= 4) text += "0123456789abcdef"[hash >> shift & 15];
  return text;
}

}  // namespace

Choice Choice::of(std::string_view strategy, const Target& target) {
  return {std::string(strategy), {target.l1_bytes, target.l2_bytes, target.l3_bytes}};
}

Target Choice::applied_to(Target target) const {
  target.l1_bytes = caches[0];
  target.l2_bytes = caches[1];
  target.l3_bytes = caches[2];
  return target;
}

bool Choice::has_valid_caches() const try {
  check_target("bank", applied_to({}));
  return true;
} catch (const Error&) {
  return false;
}

std::string to_string(const Choice& choice, const Target& target) {
  const Choice own = Choice::of({}, target);
  std::string text = choice.strategy;
  for (std::size_t i = 0; i < own.caches.size(); ++i) {
    if (choice.caches[i] != own.caches[i])
      text += concat(", as if L", i + 1, " had ", ceil_div(choice.caches[i], 1024), " KiB");
  }
  return text;
}

std::string name_of(const Bank& bank) {
  return bank.path.empty() ? "the bank in memory" : concat("the bank ", bank.path);
}

BankKey bank_key(std::string_view op, std::string_view argument_bytes, const Target& target) {
  const auto& [avx_vnni, avx512_vnni, avx512_bf16, neon_dot] = target.extensions;
  return {std::string(op), digest_of(argument_bytes),
          concat(name_of(target.isa), avx_vnni ? " avx_vnni" : "", avx512_vnni ? " avx512_vnni" : "",
                 avx512_bf16 ? " avx512_bf16" : "", neon_dot ? " neon_dot" : "", ", caches ", target.l1_bytes, " ",
                 target.l2_bytes, " ", target.l3_bytes)};
}

std::shared_ptr<const Bank> current_bank() {
  const std::scoped_lock lock(bank_mutex);
  if (bank_in_use == nullptr) {
    const char* const path = std::getenv("TILEWRIGHT_BANK");
    replace(read_bank(path != nullptr ? path : ""));
  }
  return *bank_in_use;
}

int64_t bank_generation() { return generation; }

void open_bank(const std::string& path) {
  const std::scoped_lock lock(bank_mutex);
  replace(read_bank(path));
  ++generation;
}

void add_to_bank(const BankKey& key, const BankEntry& entry) {
  const std::string path = current_bank()->path;
  // Another process may hold the file for a while, and planning must not wait for that.
  if (!path.empty()) add_to_bank_file(path, key, entry);
  const std::scoped_lock lock(bank_mutex);
  Bank next = **bank_in_use;
  next.entries[key] = entry;
  replace(std::move(next));
  ++generation;
}

}  // namespace tilewright
