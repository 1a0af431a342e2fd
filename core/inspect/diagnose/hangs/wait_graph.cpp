#include "inspect/diagnose/hangs/wait_graph.h"

#include <algorithm>
#include <set>

namespace pyext::diagnose {
namespace {

using Edges = std::map<int, std::vector<int>>;

// Adds all that `start` leads to to `seen`. Returns those that were new, each after all that it led
// to.
std::vector<int> explore(const Edges& edges, int start, std::set<int>& seen) {
  std::vector<int> finished;
  std::vector<std::pair<int, size_t>> path;
  if (seen.insert(start).second) path.emplace_back(start, 0);
  while (!path.empty()) {
    auto& [node, next] = path.back();
    const auto from = edges.find(node);
    if (from == edges.end() || next == from->second.size()) {
      finished.push_back(node);
      path.pop_back();
    } else if (const int to = from->second[next++]; seen.insert(to).second) {
      path.emplace_back(to, 0);
    }
  }
  return finished;
}

}  // namespace

// A knot is a strongly connected component that no edge leaves. This is Kosaraju's algorithm.
std::vector<std::vector<int>> WaitGraph::knots() const {
  Edges waiters;
  for (const auto& [tid, releasers] : releasers_) {
    for (const int releaser : releasers) waiters[releaser].push_back(tid);
  }
  std::set<int> seen;
  std::vector<int> order;
  for (const auto& [tid, unused] : releasers_)
    std::ranges::copy(explore(releasers_, tid, seen), std::back_inserter(order));
  std::ranges::reverse(order);
  seen.clear();
  std::vector<std::vector<int>> found;
  for (const int start : order) {
    std::vector<int> component = explore(waiters, start, seen);
    std::ranges::sort(component);
    const auto is_inside = [&](int node) { return std::ranges::binary_search(component, node); };
    const auto waits_inside = [&](int node) {
      return releasers_.contains(node) && std::ranges::all_of(releasers_.at(node), is_inside);
    };
    if (!std::ranges::all_of(component, waits_inside)) continue;
    std::erase_if(component, [](int node) { return node < 0; });
    if (!component.empty()) found.push_back(std::move(component));
  }
  std::ranges::sort(found);
  return found;
}

}  // namespace pyext::diagnose
