#include "inspect/nans/search.h"

#include <algorithm>
#include <set>

#include "inspect/nans/span_writer.h"
#include "support/best_effort.h"

namespace pyext::nans {
namespace {

// The worst that the arrays of one layer hold.
class LayerTally {
 public:
  void add(const Layer& layer, State state) {
    const auto [entry, is_new] = states_.try_emplace(layer, state);
    if (is_new) order_.push_back(layer);
    if (rank(state) > rank(entry->second)) entry->second = state;
  }

  LayerStates sorted() const {
    LayerStates states;
    for (const Layer& layer : order_) {
      const State state = states_.at(layer);
      if (state == State::kNan) states.with_nan.push_back(layer);
      if (state == State::kInf) states.with_inf.push_back(layer);
      if (state == State::kFinite) states.clean.push_back(layer);
      if (state == State::kUnknown) states.unchecked.push_back(layer);
    }
    return states;
  }

 private:
  static int rank(State state) {
    constexpr std::array kBestFirst{State::kEmpty, State::kFinite, State::kUnknown, State::kInf};
    return static_cast<int>(std::ranges::find(kBestFirst, state) - kBestFirst.begin());
  }

  std::map<Layer, State> states_;
  std::vector<Layer> order_;
};

class Search {
 public:
  Search(Stop& stop, Scopes& scopes, const tensor::Progress& progress)
      : stop_(stop),
        scopes_(scopes),
        guides_(stop.values()),
        walk_(stop.values(), guides_),
        arrays_(stop.values(), guides_, report_, progress),
        graph_(guides_, arrays_, walk_) {}

  Report run() {
    report_.gaps = scopes_.gaps();
    best_effort("read the running backward passes", report_.gaps, [&] {
      const RunningPasses passes = guides_.running_passes(stop_);
      graph_.add_running(passes);
      add_gaps(passes.gaps);
    });
    walk_.add_variables(scopes_.all());
    walk_.run();
    const Models models(walk_);
    check_all(models);

    Namer namer(stop_.values(), guides_, scopes_, walk_, models);
    add_layers(models, namer);
    best_effort("trace the NaN through the graph", report_.gaps, [&] { add_spans(models, namer); });
    add_infinite_losses(namer);
    add_items(namer);
    add_counts();
    add_gaps(walk_.gaps());
    add_gaps(graph_.gaps());
    return std::move(report_);
  }

 private:
  void add_gaps(const std::vector<std::string>& gaps) {
    std::ranges::copy(gaps, std::back_inserter(report_.gaps));
  }

  // A model's arrays come first and in its order, so that they keep its names.
  void check_all(const Models& models) {
    std::vector<Walk::Reached> reached = walk_.take_arrays();
    const auto part_of = [&](const Walk::Reached& each) {
      return models.part_of(walk_.place(each.place).object);
    };
    std::ranges::stable_sort(reached, {}, [&](const Walk::Reached& each) {
      const Models::Part* part = part_of(each);
      return part ? static_cast<size_t>(part - models.parts().data()) : kNone;
    });
    do {
      for (Walk::Reached& each : reached) {
        const Models::Part* part = part_of(each);
        const size_t array = arrays_.add({.handle = each.handle,
                                          .role = part ? part->role : Role::kOther,
                                          .place = each.place,
                                          .view = std::move(each.view)});
        if (part) parts_.emplace(array, part);
      }
      graph_.grow();
      walk_.run();
      reached = walk_.take_arrays();
    } while (!reached.empty());
    for (const Walk::Reached& each : walk_.bad_numbers())
      arrays_.add({.role = Role::kNumber, .place = each.place, .view = each.view});
  }

  void add_layers(const Models& models, Namer& namer) {
    std::map<std::pair<size_t, Role>, LayerTally> tallies;
    for (const auto& [position, part] : parts_) {
      const Array& array = arrays_[position];
      const Layer layer = models.layer_of(*part);
      tallies[{part->model, part->role}].add(layer, array.state);
      if (array.gradient != kNone)
        tallies[{part->model, Role::kGradient}].add(layer, arrays_[array.gradient].state);
    }
    for (const auto& [key, tally] : tallies) {
      LayerStates states = tally.sorted();
      // A buffer is often a mask, whose Inf is meant.
      if (states.with_nan.empty() && (states.with_inf.empty() || key.second == Role::kBuffer))
        continue;
      states.model = namer.model_at(key.first);
      states.role = key.second;
      if (const auto all = tallies.find({key.first, Role::kParameter}); all != tallies.end())
        states.has_all_layers = states.count() >= all->second.sorted().count();
      report_.layers.push_back(std::move(states));
    }
    std::ranges::stable_partition(report_.layers,
                                  [](const LayerStates& each) { return !each.with_nan.empty(); });
  }

  void name_leaves(const Models& models, Namer& namer) {
    for (Vertex& vertex : graph_.vertices()) {
      if (vertex.leaf == kNone) continue;
      const auto found = parts_.find(vertex.leaf);
      const Models::Part* part = found != parts_.end()
                                     ? found->second
                                     : models.part_of(walk_.parameter_behind(vertex.node.leaf));
      if (!part || part->is_shared) continue;
      vertex.module = models.steps_to(*part);
      if (!part->owner_has_modules) vertex.module.pop_back();
      vertex.module.insert(vertex.module.begin(), namer.model_at(part->model));
    }
  }

  void name_module_calls(const Models& models, Namer& namer) {
    std::unordered_map<Address, size_t> places;
    for (const Walk::Module& each : walk_.modules())
      places.emplace(walk_.place(each.place).object, each.place);
    for (Vertex& vertex : graph_.vertices()) {
      const auto place = places.find(vertex.node.module);
      if (place == places.end()) continue;
      const Models::Part* part = models.part_of(vertex.node.module);
      if (part && part->is_shared) continue;
      if (part) vertex.module = models.steps_to(*part);
      vertex.module.insert(vertex.module.begin(),
                           namer.model_at(part ? part->model : place->second));
    }
  }

  void add_spans(const Models& models, Namer& namer) {
    if (report_.arrays.with_nan == 0) return;
    name_leaves(models, namer);
    name_module_calls(models, namer);
    const std::vector<Origin> origins = find_origins(graph_.vertices(), arrays_, guides_);
    SpanWriter(graph_.vertices(), arrays_, walk_, namer).write(origins, report_);
  }

  void add_infinite_losses(Namer& namer) {
    const std::vector<Vertex>& vertices = graph_.vertices();
    std::vector<const Vertex*> found;
    for (const Vertex& each : vertices) {
      if (each.scalar != kNone && arrays_[each.scalar].state == State::kInf) found.push_back(&each);
    }
    std::ranges::sort(found, std::greater(),
                      [](const Vertex* each) { return each->node.sequence; });
    for (const Vertex* each : found)
      report_.infinite_losses.push_back(namer.item_of(arrays_, vertices, each->scalar));
  }

  // A library's private view of the memory of a model's array says nothing new.
  std::vector<size_t> arrays_to_list(const Namer& namer) {
    std::set<std::tuple<Address, uint64_t, uint64_t>> in_models;
    std::vector<size_t> listed;
    for (size_t position = 0; position < arrays_.size(); ++position) {
      const Array& array = arrays_[position];
      if (array.state < State::kInf) continue;
      const std::tuple contents(array.view.data, array.nan.count, array.inf.count);
      if (array.role < Role::kModule) in_models.insert(contents);
      const size_t place = array.owner == kNone ? array.place : arrays_[array.owner].place;
      if (array.role != Role::kOther || !in_models.contains(contents) || !namer.is_private(place)) {
        listed.push_back(position);
        continue;
      }
      --report_.arrays.checked;
      --report_.arrays.with_either;
      if (array.state == State::kNan) --report_.arrays.with_nan;
    }
    return listed;
  }

  void add_items(Namer& namer) {
    std::vector<size_t> listed = arrays_to_list(namer);
    // Of each kind, that which is nearest to the fault comes first.
    std::ranges::sort(listed, {}, [&](size_t position) {
      const Array& array = arrays_[position];
      const uint64_t saved_at =
          array.saved_by == kNone ? 0 : graph_.vertices()[array.saved_by].node.sequence;
      return std::tuple(array.role, saved_at, array.role == Role::kGradient ? ~position : position);
    });
    std::unordered_map<size_t, size_t> first_of_group;
    for (const size_t position : listed) {
      const Item& item =
          report_.items.emplace_back(namer.item_of(arrays_, graph_.vertices(), position));
      first_of_group.try_emplace(item.group, first_of_group.size());
    }
    std::ranges::stable_sort(report_.items, {}, [&](const Item& item) {
      return std::pair(item.nan.count == 0, first_of_group[item.group]);
    });
  }

  void add_counts() {
    std::set<int> threads;
    for (const Scope& scope : scopes_.all()) {
      if (scope.tid != 0) threads.insert(scope.tid);
    }
    report_.threads = threads.size();
    report_.numbers.checked = walk_.number_count();
    report_.operators =
        static_cast<uint64_t>(std::ranges::count(graph_.vertices(), kNone, &Vertex::leaf));
  }

  Stop& stop_;
  Scopes& scopes_;
  Report report_;
  Guides guides_;
  Walk walk_;
  Arrays arrays_;
  Graph graph_;
  std::map<size_t, const Models::Part*> parts_;  // by array
};

}  // namespace

Report search(Stop& stop, Scopes& scopes, const tensor::Progress& progress) {
  return Search(stop, scopes, progress).run();
}

}  // namespace pyext::nans
