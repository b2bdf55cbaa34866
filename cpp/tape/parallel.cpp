#include "tape/parallel.h"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <system_error>
#include <thread>

#include "tape/denormals.h"

namespace rlctl::tape {
namespace {

// The least work for one part. Moving values between cores is slow, so a product that uses each
// value only a few times must be much larger to gain.
constexpr Index kLeastMultiplications = 1 << 20, kLeastWhenThin = 1 << 23, kThin = 128;
constexpr Index kLeastParameters = 1 << 17;

// The caller takes parts too, and waits only for those that a helper has begun. So a helper that is
// late, or that a fork left behind, costs speed and nothing else.
class Crew {
 public:
  void grow_to(int helpers) {
    try {
      for (; helpers_ < helpers; ++helpers_) std::thread(&Crew::help, this).detach();
    } catch (const std::system_error&) {  // The system allows no more threads.
    }
  }

  void run(const std::vector<Step>& parts) {
    parts_ = &parts;
    unfinished_ = static_cast<int>(parts.size());
    untaken_ = static_cast<int>(parts.size());
    untaken_.notify_all();
    take_parts();
    while (unfinished_ > 0) std::this_thread::yield();
  }

 private:
  void take_parts() {
    for (int left = untaken_; left > 0;) {
      if (!untaken_.compare_exchange_weak(left, left - 1)) continue;
      (*parts_)[left - 1]();
      --unfinished_;
      left = untaken_;
    }
  }

  void help() {
    [[maybe_unused]] const FlushDenormals flush;
    for (;;) {
      take_parts();
      // Waking takes longer than a part, so stay awake from one product to the next.
      const auto bedtime = std::chrono::steady_clock::now() + std::chrono::microseconds(300);
      while (untaken_ == 0 && std::chrono::steady_clock::now() < bedtime) std::this_thread::yield();
      untaken_.wait(0);
    }
  }

  const std::vector<Step>* parts_ = nullptr;
  std::atomic<int> untaken_ = 0, unfinished_ = 0;
  int helpers_ = 0;
};

// Calls `cut(part, first, length)` on a copy of the plan for each run of whole `unit`s.
template <typename Plan, typename Cut>
std::vector<Plan> parts_of(const Plan& plan, Index total, Index unit, Index most, Cut cut) {
  const Index units = total / unit, count = std::max<Index>(1, std::min(units, most));
  std::vector<Plan> parts(count, plan);
  for (Index i = 0; i < count; ++i) {
    const Index first = units * i / count * unit;
    cut(parts[i], first, (i + 1 < count ? units * (i + 1) / count * unit : total) - first);
  }
  return parts;
}

}  // namespace

std::vector<MatmulPlan> split(const MatmulPlan& plan, int threads) {
  const Index least =
      std::min({plan.m, plan.n, plan.k}) < kThin ? kLeastWhenThin : kLeastMultiplications;
  const Index most = std::min<Index>(threads, plan.m * plan.n * plan.k / least);
  // Each part reads all of one side, which should be the smaller.
  if (plan.m >= plan.n) {
    return parts_of(plan, plan.m, 32, most, [](MatmulPlan& part, Index first, Index rows) {
      part.m = rows;
      part.a.data += first * part.a.row_stride;
      part.out += first * part.out_stride;
      if (part.gate) part.gate += first * part.out_stride;
    });
  }
  return parts_of(plan, plan.n, 64, most, [](MatmulPlan& part, Index first, Index columns) {
    part.n = columns;
    part.b.data += first * part.b.column_stride;
    part.out += first;
    if (part.bias) part.bias += first;
    if (part.gate) part.gate += first;
  });
}

std::vector<AdamPlan> split(const AdamPlan& plan, int threads) {
  const Index most = std::min<Index>(threads, plan.count / kLeastParameters);
  return parts_of(plan, plan.count, 64, most, [](AdamPlan& part, Index first, Index count) {
    part.count = count;
    for (float** values : {&part.parameter, &part.gradient, &part.mean, &part.square}) {
      *values += first;
    }
  });
}

Step together(std::vector<Step> parts) {
  if (parts.size() == 1) return parts[0];
  static Crew& crew = *new Crew;  // Never destroyed: its helpers outlive main().
  crew.grow_to(static_cast<int>(parts.size()) - 1);
  return [parts = std::move(parts)] { crew.run(parts); };
}

}  // namespace rlctl::tape
