#include "inspect/diagnose/hangs/wait_graph.h"

#include <algorithm>

namespace pyext::diagnose {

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

// This is Kosaraju's algorithm.
std::vector<std::vector<int>> connected_parts(const Edges& edges) {
  Edges reversed;
  for (const auto& [from, targets] : edges) {
    for (const int to : targets) reversed[to].push_back(from);
  }
  std::set<int> seen;
  std::vector<int> order;
  for (const auto& [from, unused] : edges)
    std::ranges::copy(explore(edges, from, seen), std::back_inserter(order));
  std::ranges::reverse(order);
  seen.clear();
  std::vector<std::vector<int>> parts;
  for (const int start : order) {
    std::vector<int> part = explore(reversed, start, seen);
    std::ranges::sort(part);
    if (!part.empty()) parts.push_back(std::move(part));
  }
  return parts;
}

// A knot is a strongly connected component that no edge leaves.
std::vector<std::vector<int>> WaitGraph::knots() const {
  std::vector<std::vector<int>> found;
  for (std::vector<int>& component : connected_parts(releasers_)) {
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
