// Compiled once, for the baseline instruction set, so that all builds of the kernels share one team.
#include "team.h"

#include <unistd.h>

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <memory>
#include <mutex>
#include <system_error>
#include <thread>
#include <vector>

namespace pdejet {
namespace {

// Waking a thread takes as long as a small kernel, and Python's work between two kernels seldom takes longer than this.
constexpr std::chrono::microseconds kPatience(300);

// Polls for a moment before it sleeps, and meanwhile gives its core to any thread that wants it.
template <class Predicate>
void await(std::condition_variable& signal, std::unique_lock<std::mutex>& lock, Predicate is_due) {
  lock.unlock();
  const auto end = std::chrono::steady_clock::now() + kPatience;
  while (!is_due() && std::chrono::steady_clock::now() < end) std::this_thread::yield();
  lock.lock();
  signal.wait(lock, is_due);
}

// The caller takes the tasks of any member that is late, so it never waits for one that is off its core.
class Team {
 public:
  ~Team() {
    std::unique_lock lock(mutex_);
    dismissed_ = true;
    lock.unlock();
    posted_.notify_all();
    for (std::thread& member : members_) member.join();
  }

  // A child of fork has the memory of its parent's team, but none of its threads.
  bool is_inherited() const { return process_ != getpid(); }

  void run(int count, void (*task)(const void*, int), const void* context) {
    try {
      while (int(members_.size()) < count - 1) members_.emplace_back([this] { serve(); });
    } catch (const std::system_error&) {  // The system has no more threads, so fewer do the work.
    }
    std::unique_lock lock(mutex_);
    task_ = task, context_ = context, unclaimed_ = unfinished_ = count;
    for (int i = 1; i < count; ++i) posted_.notify_one();
    work(lock);
    await(finished_, lock, [this] { return unfinished_ == 0; });
  }

 private:
  void serve() {
    std::unique_lock lock(mutex_);
    while (!dismissed_) {
      work(lock);
      await(posted_, lock, [this] { return dismissed_ || unclaimed_ > 0; });
    }
  }

  void work(std::unique_lock<std::mutex>& lock) {
    while (unclaimed_ > 0) {
      const int i = --unclaimed_;
      lock.unlock();
      task_(context_, i);
      lock.lock();
      if (--unfinished_ == 0) finished_.notify_one();
    }
  }

  const pid_t process_ = getpid();
  std::vector<std::thread> members_;
  std::mutex mutex_;
  std::condition_variable posted_, finished_;
  void (*task_)(const void*, int) = nullptr;
  const void* context_ = nullptr;
  std::atomic<int> unclaimed_ = 0, unfinished_ = 0;  // They change under the mutex, and are polled without it.
  std::atomic<bool> dismissed_ = false;
};

struct Dismiss {
  void operator()(Team* team) const {
    if (!team->is_inherited()) delete team;
  }
};

}  // namespace

thread_local bool prefers_team = false;

void run_on_team(int count, void (*task)(const void*, int), const void* context) {
  if (count == 1) return task(context, 0);
  thread_local std::unique_ptr<Team, Dismiss> team;  // One for each calling thread, as in OpenMP.
  if (!team || team->is_inherited()) team.reset(new Team);
  team->run(count, task, context);
}

}  // namespace pdejet
