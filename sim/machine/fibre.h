#pragma once

#include <condition_variable>
#include <functional>
#include <mutex>
#include <thread>

namespace tilewright::sim {

/// A function that can be left and taken up again. It is a thread that runs only while its caller waits, which,
/// unlike switching stacks by hand, debuggers and sanitizers understand.
class Fibre {
 public:
  explicit Fibre(std::function<void()> body) : body_(std::move(body)) {}
  Fibre(const Fibre&) = delete;
  Fibre& operator=(const Fibre&) = delete;
  /// It must have finished, or never have started.
  ~Fibre() {
    if (thread_.joinable()) thread_.join();
  }

  bool has_started() const { return thread_.joinable(); }
  bool has_finished() const { return has_finished_; }

  /// Returns when the body suspends or ends.
  void resume() {
    if (!has_started()) thread_ = std::thread([this] { run(); });
    pass_turn(true);
    wait_for_turn(false);
  }

  /// From within the body.
  void suspend() {
    pass_turn(false);
    wait_for_turn(true);
  }

 private:
  void run() {
    wait_for_turn(true);
    body_();
    has_finished_ = true;
    pass_turn(false);
  }

  void pass_turn(bool to_body) {
    const std::scoped_lock lock(mutex_);
    is_bodys_turn_ = to_body;
    changed_.notify_one();
  }

  void wait_for_turn(bool of_body) {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [&] { return is_bodys_turn_ == of_body; });
  }

  std::function<void()> body_;
  std::mutex mutex_;
  std::condition_variable changed_;
  bool is_bodys_turn_ = false;
  bool has_finished_ = false;
  std::thread thread_;
};

}  // namespace tilewright::sim
