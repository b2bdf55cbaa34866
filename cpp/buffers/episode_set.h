#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <set>
#include <span>
#include <vector>

#include "buffers/columns.h"
#include "buffers/random.h"
#include "buffers/sum_tree.h"

namespace rlctl::buffers {

struct EpisodeOptions {
  Columns obs, action;
  std::size_t max_episodes = 1;
  bool evict_oldest = false;  // Otherwise the worst goes.
  std::size_t frame_stack = 1;
  std::uint64_t seed = 0;
};

struct EpisodeArrays {
  Arrays obs, action;
  std::int64_t* horizon = nullptr;
  float* return_to_go = nullptr;
};

// Whole episodes, ordered by their return. A call that throws changes nothing.
class EpisodeSet {
 public:
  enum class By { kUniform, kLength, kReturn };

  struct Summary {
    double total_return;
    std::size_t length;
  };

  // Each row holds an observation, an action, and the float32 return still to come.
  using Rows = std::unique_ptr<std::byte[]>;

  explicit EpisodeSet(const EpisodeOptions& options);

  std::size_t size() const { return episodes_.size(); }
  std::size_t bytes() const;
  std::size_t stride() const { return return_offset_ + sizeof(float); }

  // Takes rows with their observations and actions in place. False if it is too bad to keep.
  bool add(Rows rows, std::span<const double> rewards);
  // Highest return first, and the newest first among equals.
  std::vector<Summary> best(std::size_t count) const;
  void sample(std::size_t count, By by, double temperature, const EpisodeArrays& out);

  void save(Writer& file) const;
  void load(Reader& file);  // Into a new set, which is unusable if this throws.

 private:
  struct Rank {
    double total_return;
    std::uint64_t id;
    std::uint32_t slot;
    auto operator<=>(const Rank&) const = default;
  };
  struct Episode {
    Rows rows;
    std::size_t length = 0;
    Rank rank{};
  };

  void place(Episode episode);
  void gather(std::span<const std::uint32_t> slots, const EpisodeArrays& out);
  double best_return() const { return ranking_.rbegin()->total_return; }
  void weigh_by_return(std::size_t first, std::size_t count);

  EpisodeOptions options_;
  std::size_t return_offset_;
  Random random_;
  std::uint64_t next_id_ = 0;
  std::vector<Episode> episodes_;
  std::set<Rank> ranking_;
  SumTree lengths_{1};
  // exp((return - best return) / temperature), valid while there is a temperature.
  SumTree softmax_{1};
  std::optional<double> temperature_;
};

}  // namespace rlctl::buffers
