#include "base/thread_pool.h"

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <mutex>
#include <thread>
#include <utility>

#include "base/checked.h"
#include "base/cpu_limits.h"
#include "platform/denormals.h"
#include "platform/threads.h"

namespace lamina {
namespace {

// Long enough to bridge the small single-threaded kernels between parallel ones, since waking a
// sleeper costs tens of microseconds; short enough that a paced model leaves its cores idle.
constexpr std::chrono::microseconds kSpinTime{200};

void RelaxCpu() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

// Returns whether `done` came true within kSpinTime.
template <typename Condition>
bool SpinUntil(const Condition& done) {
  if (done()) return true;
  const auto deadline = std::chrono::steady_clock::now() + kSpinTime;
  do {
    for (int round = 0; round < 64; ++round) {
      if (done()) return true;
      RelaxCpu();
    }
  } while (std::chrono::steady_clock::now() < deadline);
  return false;
}

}  // namespace

// A job is open while its number is odd. The caller waits only for workers that joined it, so one
// that is asleep or descheduled delays nothing: the others take its share.
class ThreadPool::Workers {
 public:
  explicit Workers(int threads) : shares_(threads), thread_ids_(threads - 1) {}

  ~Workers() {
    {
      const std::lock_guard lock(mutex_);
      stopping_ = true;
    }
    wake_.notify_all();
    for (std::thread& thread : threads_) thread.join();
  }

  void Start(const std::vector<int>& cores) {
    for (int worker = 1; worker < std::ssize(shares_); ++worker) {
      const int core = cores.empty() ? -1 : cores[worker % cores.size()];
      try {
        threads_.emplace_back([this, worker, core] { Serve(worker, core); });
      } catch (const std::system_error& error) {
        ThrowOverLimit("cannot start {} threads: {}", shares_.size(), error.what());
      }
    }
    std::unique_lock lock(mutex_);
    wake_.wait(lock, [this] { return started_ == threads_.size(); });
    if (failure_) std::rethrow_exception(std::exchange(failure_, nullptr));
  }

  void Run(int64_t tasks, const Body& body) {
    const int64_t count = std::ssize(shares_);
    for (int64_t worker = 0; worker < count; ++worker) {
      shares_[worker].next.store(CeilDiv(tasks * worker, count), std::memory_order_relaxed);
      shares_[worker].end = CeilDiv(tasks * (worker + 1), count);
    }
    body_ = &body;
    caller_flushes_ = platform::FlushDenormals::IsActive();
    ++job_;
    if (sleepers_ > 0) {
      const std::lock_guard lock(mutex_);
      waker_core_ = platform::CurrentCore();
      wake_.notify_all();
    }
    TakeTasks(0);
    ++job_;
    while (!SpinUntil([this] { return joined_ == 0; })) std::this_thread::yield();
    if (failure_) std::rethrow_exception(std::exchange(failure_, nullptr));
  }

  const std::vector<int>& thread_ids() const { return thread_ids_; }

 private:
  struct alignas(kAlignment) Share {
    std::atomic<int64_t> next = 0;
    int64_t end = 0;
  };

  void Serve(int worker, int core) {
    platform::FlushDenormals flush;
    Announce(worker, core);
    uint64_t last_job = 0;
    const auto called = [&] {
      const uint64_t job = job_;
      return stopping_ || (job % 2 == 1 && job != last_job);
    };
    while (true) {
      if (!SpinUntil(called)) {
        // Any new job ends the sleep, even one that is over by then, since more will follow.
        const uint64_t job_before_sleep = job_;
        std::unique_lock lock(mutex_);
        ++sleepers_;
        wake_.wait(lock, [&] { return called() || job_ != job_before_sleep; });
        --sleepers_;
        const int waker_core = waker_core_;
        lock.unlock();
        // Unless another core is idle, Linux often wakes a thread on its waker's core. The two
        // would then take turns, each spinning while it waits for the other, and be slower than one
        // thread.
        platform::LeaveCore(waker_core);
      }
      if (stopping_) return;
      ++joined_;
      last_job = job_;
      if (last_job % 2 == 1) {
        flush.Set(caller_flushes_);
        TakeTasks(worker);
      }
      --joined_;
    }
  }

  void Announce(int worker, int core) {
    const std::lock_guard lock(mutex_);
    try {
      if (core >= 0) PinThread({&core, 1});
    } catch (const Error&) {
      failure_ = std::current_exception();
    }
    thread_ids_[worker - 1] = platform::CurrentThreadId();
    ++started_;
    wake_.notify_all();
  }

  void TakeTasks(int worker) {
    try {
      for (size_t offset = 0; offset < shares_.size(); ++offset) {
        Share& share = shares_[(worker + offset) % shares_.size()];
        while (share.next.load(std::memory_order_relaxed) < share.end) {
          const int64_t task = share.next.fetch_add(1, std::memory_order_relaxed);
          if (task < share.end) (*body_)(task, worker);
        }
      }
    } catch (...) {
      const std::lock_guard lock(mutex_);
      failure_ = std::current_exception();
    }
  }

  alignas(kAlignment) std::atomic<uint64_t> job_ = 0;
  std::atomic<int> joined_ = 0;
  std::atomic<int> sleepers_ = 0;
  std::atomic<bool> stopping_ = false;
  const Body* body_ = nullptr;
  bool caller_flushes_ = false;  // Workers treat denormals as the caller does.
  std::vector<Share> shares_;

  std::mutex mutex_;
  std::condition_variable wake_;
  size_t started_ = 0;
  int waker_core_ = -1;
  std::exception_ptr failure_;
  std::vector<int> thread_ids_;
  std::vector<std::thread> threads_;
};

ThreadPool::ThreadPool(int threads, const std::vector<int>& cores)
    : threads_(threads), cores_(cores) {
  if (threads < 1 || threads > kMaxThreads) {
    ThrowInvalid("the thread count is {}; it must be from 1 to {}", threads, kMaxThreads);
  }
  if (threads > 1) StartWorkers();
}

ThreadPool::~ThreadPool() { AbandonWorkersAfterFork(); }

void ThreadPool::StartWorkers() {
  fork_count_ = platform::ForkCount();
  auto workers = std::make_unique<Workers>(threads_);
  workers->Start(cores_);
  workers_ = std::move(workers);
}

// In a child they are gone, and may have left their lock held or their job open.
void ThreadPool::AbandonWorkersAfterFork() {
  if (workers_ != nullptr && fork_count_ != platform::ForkCount()) {
    [[maybe_unused]] const Workers* abandoned = workers_.release();
  }
}

void ThreadPool::Distribute(int64_t tasks, Body body) {
  AbandonWorkersAfterFork();
  if (workers_ == nullptr) StartWorkers();
  workers_->Run(tasks, body);
}

std::vector<int> ThreadPool::WorkerThreadIds() const {
  return workers_ ? workers_->thread_ids() : std::vector<int>{};
}

}  // namespace lamina
