#include "inspect/heap/contents.h"

#include <unordered_set>

namespace pyext::heap {
namespace {

struct Amount {
  uint64_t count = 0;
  uint64_t bytes = 0;

  void add(uint64_t more) {
    ++count;
    bytes += more;
  }
};

// A map that is quick when one key comes many times in a row.
template <class Key>
class Amounts {
 public:
  Amount& operator[](const Key* key) {
    if (key != last_key_) last_ = &all_[key];
    last_key_ = key;
    return *last_;
  }
  const std::unordered_map<const Key*, Amount>& all() const { return all_; }
  // The key is null if there is none.
  std::pair<const Key*, Amount> largest() const {
    const auto found =
        std::ranges::max_element(all_, {}, [](const auto& each) { return each.second.bytes; });
    if (found == all_.end()) return {};
    return *found;
  }

 private:
  std::unordered_map<const Key*, Amount> all_;
  const Key* last_key_ = nullptr;
  Amount* last_ = nullptr;
};

struct Census {
  Amounts<Noun> nouns;     // the outermost nodes that have one, with all that they hold
  Amounts<Shape> items;    // of the candidate's container, with all that they hold
  Amounts<Shape> objects;  // all, each with its own size
};

std::vector<Census> take_census(const Partition& partition) {
  const Graph& graph = partition.graph;
  std::vector<Census> all(partition.shown.size());
  if (!graph.nouns.empty()) {
    std::vector<bool> is_within_noun(graph.size());
    for (const Node node : partition.forest.order) {
      const Node parent = partition.forest.parent[node];
      const bool is_inner = Forest::is_node(parent) && is_within_noun[parent];
      is_within_noun[node] = is_inner || graph.has_noun[node];
      if (!is_inner && graph.has_noun[node] && partition.labels[node] < all.size() &&
          partition.bytes[node] > 0)
        all[partition.labels[node]].nouns[graph.noun(node)].add(partition.bytes[node]);
    }
  }
  for (Node node = 0; node < graph.size(); ++node) {
    const uint8_t label = partition.labels[node];
    const Shape& shape = graph.shape(node);
    if (label >= all.size() || !shape.is_object()) continue;
    all[label].objects[&shape].add(graph.bytes(node, partition.device));
    if (partition.forest.parent[node] == partition.shown[label].items)
      all[label].items[&shape].add(partition.bytes[node]);
  }
  return all;
}

// The items that count for a variable instead, as the last one of a loop does. Without them, a
// list of 60 would be said to have 59.
template <class Fits>
uint64_t items_in_variables(const Partition& partition, Node container, Fits fits) {
  if (container == kNoNode || !partition.graph.shape(container).is_container()) return 0;
  const FlatArray<Node>& parents = partition.forest.parent;
  std::unordered_set<Node> found;
  for (const Edge edge : partition.graph.edges_of(container)) {
    const Node parent = parents[edge.target];
    if (parent != container && Forest::is_node(parent) && parents[parent] == Forest::kScope &&
        fits(edge.target))
      found.insert(edge.target);
  }
  return found.size();
}

std::optional<Contents> as_nouns(const Partition& partition, const Candidate& candidate,
                                 const Census& census) {
  const Noun* noun = census.nouns.largest().first;
  if (!noun) return std::nullopt;
  // The remark is made only if it is true of the bulk.
  const bool has_remark =
      !noun->remark_for_many.empty() && census.nouns.largest().second.bytes >= candidate.bytes / 2;
  const auto fits = [&](const Noun* each) {
    return each && (has_remark ? each == noun : each->singular == noun->singular);
  };
  Amount total;
  for (const auto& [each, amount] : census.nouns.all()) {
    if (fits(each)) total = {total.count + amount.count, total.bytes + amount.bytes};
  }
  if (total.bytes < candidate.bytes / 2) return std::nullopt;
  total.count += items_in_variables(partition, candidate.items,
                                    [&](Node item) { return fits(partition.graph.noun(item)); });
  const std::string_view remark = total.count == 1 ? noun->remark_for_one : noun->remark_for_many;
  return Contents{std::string(noun->singular), total.count, std::string(has_remark ? remark : "")};
}

std::optional<Contents> as_objects(const Partition& partition, const Candidate& candidate,
                                   const Census& census) {
  const Graph& graph = partition.graph;
  auto largest = census.items.largest();
  if (largest.first && graph.shape(candidate.items).is_container() &&
      largest.second.bytes >= candidate.bytes / 4) {
    largest.second.count += items_in_variables(
        partition, candidate.items, [&](Node item) { return &graph.shape(item) == largest.first; });
  } else {
    largest = census.objects.largest();
  }
  if (!largest.first || largest.second.bytes <= candidate.bytes / 20) return std::nullopt;
  return Contents{graph.reader.shapes().name_of(*largest.first) + " object", largest.second.count};
}

}  // namespace

void add_contents(const Partition& partition, std::vector<Holder>& holders) {
  const std::vector<Census> census = take_census(partition);
  for (size_t i = 0; i < holders.size(); ++i) {
    holders[i].contents = as_nouns(partition, partition.shown[i], census[i]);
    if (!holders[i].contents)
      holders[i].contents = as_objects(partition, partition.shown[i], census[i]);
  }
}

}  // namespace pyext::heap
