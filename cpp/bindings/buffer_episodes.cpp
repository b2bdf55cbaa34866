#include "bindings/buffer_batch.h"
#include "bindings/buffer_guard.h"
#include "buffers/episode_set.h"

namespace rlctl {
namespace {

using buffers::EpisodeSet;

EpisodeSet::By parse_by(std::string_view by) {
  if (by == "uniform") return EpisodeSet::By::kUniform;
  if (by == "length") return EpisodeSet::By::kLength;
  if (by == "return") return EpisodeSet::By::kReturn;
  throw py::value_error("by is unknown");
}

class BoundEpisodes {
 public:
  BoundEpisodes(py::handle obs, py::handle action, std::size_t max_episodes, bool evict_oldest,
                std::size_t frame_stack, std::uint64_t seed)
      : obs_("obs", obs),
        action_("action", action),
        observations_("observations", obs),
        actions_("actions", action),
        options_{observations_.columns(),
                 actions_.columns(),
                 max_episodes,
                 evict_oldest,
                 frame_stack,
                 seed},
        episodes_(options_) {}

  bool add(py::handle observations, py::handle actions, py::handle given_rewards) {
    const auto rewards = to_doubles(given_rewards, "rewards");
    if (rewards.empty()) throw py::value_error("an episode needs at least one step");
    const std::size_t stride = episodes_.use(0, std::mem_fn(&EpisodeSet::stride));
    buffers::require_memory(static_cast<double>(stride) * rewards.size(), "the episode");
    EpisodeSet::Rows rows(new std::byte[rewards.size() * stride]);
    observations_.pack_rows(observations, rewards.size(), rows.get(), stride);
    actions_.pack_rows(actions, rewards.size(), rows.get() + observations_.bytes(), stride);
    return episodes_.use(0, [&](EpisodeSet& set) { return set.add(std::move(rows), rewards); });
  }

  py::tuple best(py::handle k) {
    const std::size_t count = to_count(k, "k", 0);
    const auto best = episodes_.use(0, [&](EpisodeSet& set) { return set.best(count); });
    py::array_t<double> returns(best.size());
    py::array_t<std::int64_t> lengths(best.size());
    std::ranges::transform(best, returns.mutable_data(), &EpisodeSet::Summary::total_return);
    std::ranges::transform(best, lengths.mutable_data(), &EpisodeSet::Summary::length);
    return py::make_tuple(returns, lengths);
  }

  // Without `by`, only makes the arrays.
  py::object sample(py::handle batch_size, py::handle by, py::handle temperature, py::handle out) {
    const std::size_t count = to_count(batch_size, "batch_size");
    const double bytes =
        count * (1.0 * options_.frame_stack * observations_.bytes() + actions_.bytes() + 32);
    if (bytes > 1e9) buffers::require_memory(bytes, "a batch of that size");
    const Axes rows(count);
    BatchBuilder batch(out, options_.obs.size() + options_.action.size() + 2);
    const buffers::EpisodeArrays arrays{
        batch.arrays(obs_, rows.stacked(options_.frame_stack)), batch.arrays(action_, rows),
        batch.numbers<std::int64_t>(horizon_, rows), batch.numbers<float>(return_to_go_, rows)};
    if (by.is_none()) return batch.result();

    const EpisodeSet::By way = parse_by(by.cast<std::string_view>());
    const double scale = to_number(temperature, "temperature");
    episodes_.use(static_cast<std::size_t>(bytes),
                  [&](EpisodeSet& set) { set.sample(count, way, scale, arrays); });
    return batch.result();
  }

  std::size_t size() { return episodes_.use(0, std::mem_fn(&EpisodeSet::size)); }
  std::size_t nbytes() { return episodes_.use(0, std::mem_fn(&EpisodeSet::bytes)); }
  py::object save(const std::string& header, py::handle to) { return episodes_.save(header, to); }
  void load(buffers::Reader& file) { episodes_.load(file, EpisodeSet(options_)); }

 private:
  const Member obs_, action_, horizon_{"horizon", "int64"};
  const Member return_to_go_{"return_to_go", "float32"};
  const Field observations_, actions_;
  const buffers::EpisodeOptions options_;
  Guarded<EpisodeSet> episodes_;
};

}  // namespace

void bind_episodes(py::module_& module) {
  py::class_<BoundEpisodes>(module, "Episodes")
      .def(py::init<py::handle, py::handle, std::size_t, bool, std::size_t, std::uint64_t>())
      .def("add", &BoundEpisodes::add)
      .def("best", &BoundEpisodes::best)
      .def("sample", &BoundEpisodes::sample)
      .def("size", &BoundEpisodes::size)
      .def("nbytes", &BoundEpisodes::nbytes)
      .def("save", &BoundEpisodes::save)
      .def("load", &BoundEpisodes::load);
}

}  // namespace rlctl
