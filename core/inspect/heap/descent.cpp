#include "inspect/heap/descent.h"

#include <unordered_set>

#include "inspect/heap/alike_variables.h"

namespace pyext::heap {
namespace {

// The share of a node's bytes that one child must have to stand for it. An index says less than a
// name does.
constexpr double kBulkOfSequence = 0.8;
constexpr double kBulk = 0.6;
// The share from which an attribute gets a line of its own, and one beside the way to the bulk.
constexpr double kLargeAttribute = 0.2;
constexpr double kLargeSibling = 0.05;
constexpr int kDeepestSplit = 3;
constexpr size_t kLongestDescent = 64;

class Descent {
 public:
  Descent(const Graph& graph, const Forest& forest, const Places& places,
          FlatArray<uint64_t>& bytes)
      : graph_(graph), forest_(forest), places_(places), bytes_(bytes) {}

  std::vector<Candidate> run() {
    uint64_t total = 0;
    for (const Node node : forest_.roots) total += bytes_[node];
    smallest_ = (total / 1000) + 1;
    for (const auto& values : detach_suspended_variables(graph_, forest_, smallest_, bytes_))
      add_alike(values);

    Candidate native{Forest::kNative};
    Candidate garbage{Forest::kGarbage};
    std::vector<Node> roots;
    for (const Node node : forest_.roots) {
      const Node parent = forest_.parent[node];
      if (parent == Forest::kNative) native.bytes += bytes_[node];
      if (parent == Forest::kGarbage) garbage.bytes += bytes_[node];
      if (parent == Forest::kSubject) {
        choose(node, 0);
      } else if (parent != Forest::kGarbage && bytes_[node] >= smallest_) {
        roots.push_back(node);
      }
    }
    const uint64_t all_native = native.bytes;
    choose_locals();
    for (const Node root : roots) {
      if (graph_.shape(root).kind == Shape::Kind::kRunningFrame) continue;
      if (forest_.parent[root] == Forest::kScope) {
        for (const Node variable : children(root, smallest_)) choose(variable, 0);
      } else if (stands_out(root, all_native)) {
        native.bytes -= choose(root, 0);
      }
    }
    for (const Candidate& group : {native, garbage}) {
      if (group.bytes >= smallest_) found_.push_back(group);
    }
    std::ranges::stable_sort(found_, std::greater(), &Candidate::bytes);
    return std::move(found_);
  }

 private:
  static uint64_t part_of(uint64_t bytes, double share) {
    return static_cast<uint64_t>(static_cast<double>(bytes) * share);
  }

  void add_alike(const std::vector<Node>& values) {
    uint64_t total = 0;
    for (const Node node : values) total += bytes_[node];
    found_.push_back(
        {.node = values[0], .bytes = total, .alike = {values.begin() + 1, values.end()}});
    alike_.insert(values.begin(), values.end());
  }

  void choose_locals() {
    std::vector<Node> frames;
    std::ranges::copy_if(forest_.roots, std::back_inserter(frames), [&](Node root) {
      return graph_.shape(root).kind == Shape::Kind::kRunningFrame;
    });
    for (std::vector<Node>& values : values_by_variable(graph_, forest_, frames)) {
      if (weigh_if_alike(values, bytes_) >= smallest_) {
        add_alike(values);
        continue;
      }
      for (const Node node : values) {
        if (bytes_[node] >= smallest_) choose(node, 0);
      }
    }
  }

  bool stands_out(Node native_root, uint64_t all_native) const {
    return bytes_[native_root] >= smallest_ &&
           (bytes_[native_root] >= part_of(all_native, kLargeAttribute) ||
            graph_.operand_frames.contains(graph_.address(native_root)));
  }

  // The objects among its children that have at least so many bytes, each once.
  std::vector<Node> children(Node node, uint64_t least) const {
    std::vector<Node> found;
    for (const Edge edge : graph_.edges_of(node)) {
      const Node child = edge.target;
      if (bytes_[child] >= least && forest_.parent[child] == node &&
          graph_.shape(child).is_object() && !alike_.contains(child) &&
          std::ranges::find(found, child) == found.end())
        found.push_back(child);
    }
    return found;
  }

  bool is_sequence(Node node) const {
    return graph_.shape(node).is_container() && !graph_.shape(node).is_mapping();
  }

  // A tensor or an array is where a descent ends.
  std::vector<Node> way_to_bulk(Node start) const {
    std::vector<Node> chain{start};
    while (chain.size() <= kLongestDescent && !graph_.has_noun[chain.back()]) {
      const Node node = chain.back();
      const double share = is_sequence(node) ? kBulkOfSequence : kBulk;
      const std::vector<Node> bulk = children(node, part_of(bytes_[node], share) + 1);
      if (bulk.empty() || graph_.shape(bulk.front()).is_inside) break;
      chain.push_back(bulk.front());
    }
    return chain;
  }

  void drop_insides(std::vector<Node>& chain) const {
    while (chain.size() > 1 && places_.is_inside(chain.back())) chain.pop_back();
  }

  // A linked structure is held by its head. Returns whether this is one.
  bool return_to_head(std::vector<Node>& chain) const {
    const bool is_endless = chain.size() > kLongestDescent;
    const Shape& repeated = graph_.shape(is_endless ? chain[chain.size() / 2] : chain.back());
    if (!is_endless && repeated.is_container()) return false;
    const auto head =
        std::ranges::find(chain, &repeated, [&](Node node) { return &graph_.shape(node); });
    if (head + 1 == chain.end()) return false;
    chain.erase(head + 1, chain.end());
    return true;
  }

  void end_at_last_name(std::vector<Node>& chain) const {
    size_t last = 0;
    bool has_name = true;
    for (size_t i = 1; i < chain.size(); ++i) {
      has_name = (has_name || graph_.shape(chain[i - 1]).has_variables()) &&
                 has_named_edge(graph_, chain[i - 1], chain[i]);
      if (has_name) last = i;
    }
    chain.resize(last + 1);
  }

  // Returns the bytes of all that it chose.
  uint64_t choose_children(Node parent, Node except, uint64_t least, int depth) {
    uint64_t chosen = 0;
    for (const Node child : children(parent, std::max(least, smallest_))) {
      if (child != except && has_named_edge(graph_, parent, child) && !places_.is_inside(child))
        chosen += choose(child, depth + 1);
    }
    return chosen;
  }

  // An object whose attributes are of its own class is a tree, and stays whole.
  uint64_t choose_attributes(Node node, int depth) {
    const Shape& shape = graph_.shape(node);
    if (shape.is_container() || graph_.has_noun[node]) return 0;
    const uint64_t least = part_of(bytes_[node], kLargeAttribute) + 1;
    Node parent = node;
    for (const Node child : children(node, least)) {
      if (places_.is_dict_of(node, child)) parent = child;
    }
    for (const Node child : children(parent, least)) {
      if (&graph_.shape(child) == &shape) return 0;
    }
    return choose_children(parent, kNoNode, least, depth);
  }

  uint64_t choose(Node start, int depth) {
    std::vector<Node> chain = way_to_bulk(start);
    drop_insides(chain);
    const bool is_linked = return_to_head(chain);
    const Node items = chain.back();
    end_at_last_name(chain);
    drop_insides(chain);

    const Node end = chain.back();
    const bool may_split = depth < kDeepestSplit;
    const uint64_t parts = may_split && !is_linked ? choose_attributes(end, depth) : 0;
    found_.push_back({end, items, bytes_[end] - parts, parts > 0});
    uint64_t rest = bytes_[start] - bytes_[end];
    for (size_t i = 0; may_split && i + 1 < chain.size(); ++i) {
      if (!is_sequence(chain[i]))
        rest -=
            choose_children(chain[i], chain[i + 1], part_of(bytes_[start], kLargeSibling), depth);
    }
    if (start != end) found_.push_back({start, kNoNode, rest, true});
    return bytes_[start];
  }

  const Graph& graph_;
  const Forest& forest_;
  const Places& places_;
  FlatArray<uint64_t>& bytes_;
  std::unordered_set<Node> alike_;  // the values that have a line together
  uint64_t smallest_ = 1;
  std::vector<Candidate> found_;
};

}  // namespace

std::vector<Candidate> find_candidates(const Graph& graph, const Forest& forest,
                                       const Places& places, FlatArray<uint64_t>& bytes) {
  return Descent(graph, forest, places, bytes).run();
}

}  // namespace pyext::heap
