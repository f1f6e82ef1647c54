// The interposer's one lock.
//
// It guards all client state and the command buffer, so the order in which threads change state is
// the order in which the worker sees their commands. It is released only where a function says that
// it waits; other threads' calls then run, and may change anything.
#pragma once

#include <chrono>
#include <condition_variable>
#include <mutex>
#include <thread>

namespace gpurun::interposer {

class Monitor {
 public:
  void lock() { mutex_.lock(); }
  void unlock() { mutex_.unlock(); }

  // The rest need the lock, release it for a while, and take it again.

  template <typename Action>
  auto Unlocked(Action action) {
    struct Relock {
      std::mutex& mutex;
      ~Relock() { mutex.lock(); }
    } relock{mutex_};
    mutex_.unlock();
    return action();
  }

  template <typename Predicate>
  void Wait(std::condition_variable& signal, Predicate done) {
    std::unique_lock lock(mutex_, std::adopt_lock);
    signal.wait(lock, done);
    lock.release();
  }

  void Sleep(std::chrono::nanoseconds time) {
    Unlocked([&] { std::this_thread::sleep_for(time); });
  }

 private:
  std::mutex mutex_;
};

// Keeps threads out of an operation that waits in its middle, such as loading a library.
class Turnstile {
 public:
  explicit Turnstile(Monitor& monitor) : monitor_(monitor) {}

  // Both need the monitor's lock. `lock` waits.
  void lock() {
    monitor_.Wait(vacated_, [&] { return !occupied_; });
    occupied_ = true;
  }
  void unlock() {
    occupied_ = false;
    vacated_.notify_one();
  }

 private:
  Monitor& monitor_;
  std::condition_variable vacated_;
  bool occupied_ = false;
};

}  // namespace gpurun::interposer
