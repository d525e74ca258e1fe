#include "cpu/pool.h"

#include <stdexcept>

namespace mezzotint {
namespace {

using Clock = std::chrono::steady_clock;

// Python takes some microseconds between two kernels, and waking a sleeping thread takes longer.
constexpr auto kSpinTime = std::chrono::microseconds(300);
constexpr auto kPollInterval = std::chrono::milliseconds(100);

}  // namespace

struct Pool::Job {
  int64_t count;
  const void* task;
  Call call;
  std::atomic<int64_t> next{0};
};

Pool::Pool(int threads, bool (*should_stop)()) : should_stop_(should_stop) {
  if (threads < 1) throw std::invalid_argument("a pool needs at least one thread");
  workspaces_.resize(threads);
  try {
    for (int thread = 1; thread < threads; ++thread) {
      workers_.emplace_back([this, thread] { work(thread); });
    }
  } catch (...) {
    close();
    throw;
  }
}

Pool::~Pool() { close(); }

int Pool::threads() const { return static_cast<int>(workspaces_.size()); }

void Pool::close() {
  closing_ = true;
  ++generation_;
  generation_.notify_all();
  for (std::thread& worker : workers_) worker.join();
}

void Pool::dispatch(int64_t count, size_t workspace_bytes, const void* task, Call call) {
  const size_t lines = (workspace_bytes + sizeof(CacheLine) - 1) / sizeof(CacheLine);
  for (auto& workspace : workspaces_) {
    if (workspace.size() < lines) workspace = std::vector<CacheLine>(lines);
  }

  Job job{count, task, call};
  if (count > 1) {
    job_ = &job;
    ++generation_;
    generation_.notify_all();
  }
  bool stopped = false;
  while (!stopped && take_task(job, 0)) stopped = stop_is_due();

  // A worker counts itself busy before it looks at job_, so none can hold `job` after this wait.
  // A worker that the system has not scheduled is not waited for.
  job.next = count;
  job_ = nullptr;
  while (busy_workers_ > 0) std::this_thread::yield();
  if (stopped) throw Interrupted{};
}

bool Pool::take_task(Job& job, int thread) {
  const int64_t index = job.next++;
  if (index >= job.count) return false;
  job.call(job.task, index, reinterpret_cast<char*>(workspaces_[thread].data()));
  return true;
}

bool Pool::stop_is_due() {
  if (!should_stop_ || Clock::now() < next_poll_) return false;
  next_poll_ = Clock::now() + kPollInterval;
  return should_stop_();
}

void Pool::work(int thread) {
  for (int seen = 0; !closing_;) {
    const auto sleep_at = Clock::now() + kSpinTime;
    while (generation_ == seen && Clock::now() < sleep_at) std::this_thread::yield();
    generation_.wait(seen);
    seen = generation_;

    ++busy_workers_;
    if (Job* job = job_) {
      while (take_task(*job, thread)) {
      }
    }
    --busy_workers_;
  }
}

}  // namespace mezzotint
