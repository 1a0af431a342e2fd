#include "packs/torch/autograd/graph.h"

#include <algorithm>

#include "support/interrupt.h"
#include "support/text.h"

namespace pyext::autograd {
namespace {

Graph read_graph(Reader& reader, const std::vector<Address>& roots) {
  Graph graph;
  std::unordered_map<Address, size_t> positions;
  const auto position_of = [&](Address address) -> std::optional<size_t> {
    if (!address) return std::nullopt;
    if (!positions.contains(address) && positions.size() == kMostNodes) {
      graph.problems = {fmt::format("pyext reads at most {} nodes.", with_commas(kMostNodes))};
      return std::nullopt;
    }
    const auto [entry, is_new] = positions.try_emplace(address, graph.vertices.size());
    if (is_new) graph.vertices.push_back({{address}});
    return entry->second;
  };
  for (const Address root : roots) position_of(root);
  graph.root_count = graph.vertices.size();
  for (size_t i = 0; i < graph.vertices.size(); ++i) {  // NOLINT(modernize-loop-convert): it grows
    const Address address = graph.vertices[i].node.address;
    try {
      graph.vertices[i].node = reader.node(address);
      for (const Address next : reader.next_nodes(address)) {
        if (const auto position = position_of(next)) graph.vertices[i].next.push_back(*position);
      }
    } catch (const ReadError& error) {
      graph.vertices[i].problem = error.what();
    }
  }
  return graph;
}

// By the tasks of the graph's own graph task, or of all if it has none.
void add_marks(Graph& graph, const State& state) {
  std::unordered_map<Address, std::pair<Mark, int>> marks;
  const auto counts = [&](const std::optional<GraphTask>& other) {
    return other && (!graph.graph_task || graph.graph_task->address == other->address);
  };
  for (const Waiting& waiting : state.waiting) {
    if (!counts(waiting.graph_task)) continue;
    for (const auto& [node, lacks] : waiting.nodes) marks[node.address] = {Mark::kWaiting, lacks};
  }
  const auto add = [&](const std::vector<Task>& tasks, Mark mark) {
    for (const Task& task : tasks) {
      if (counts(task.graph_task)) marks[task.node.address] = {mark, 0};
    }
  };
  for (const Queue& queue : state.queues) add(queue.tasks, Mark::kReady);
  for (const Running& running : state.running) add(running.tasks, Mark::kRunning);
  for (Graph::Vertex& vertex : graph.vertices) {
    if (const auto found = marks.find(vertex.node.address); found != marks.end()) {
      std::tie(vertex.mark, vertex.lacks) = found->second;
    }
  }
}

class TreeWriter {
 public:
  explicit TreeWriter(const Graph& graph)
      : graph_(graph), parents_(graph.vertices.size(), kNone), sizes_(graph.vertices.size(), 1) {}

  std::vector<TreeRow> write() {
    const std::vector<size_t> order = choose_parents();
    for (auto vertex = order.rbegin(); vertex != order.rend(); ++vertex) {
      if (parents_[*vertex] != kNone) sizes_[parents_[*vertex]] += sizes_[*vertex];
    }
    std::vector<size_t> tops;
    std::ranges::copy_if(order, std::back_inserter(tops),
                         [&](size_t v) { return parents_[v] == kNone; });
    for (const size_t top : tops) {
      const bool alone = tops.size() == 1;
      add_branch(top, alone ? "" : "├─ ", alone ? "" : "│  ");
    }
    return std::move(rows_);
  }

 private:
  static constexpr size_t kNone = SIZE_MAX;

  // Returns the vertices with each after its parent.
  std::vector<size_t> choose_parents() {
    const size_t count = graph_.vertices.size();
    std::vector<size_t> inputs(count);
    for (const Graph::Vertex& vertex : graph_.vertices) {
      for (const size_t next : vertex.next) ++inputs[next];
    }
    std::vector<size_t> order;
    std::vector<bool> placed(count);
    const auto place = [&](size_t vertex, size_t parent) {
      if (placed[vertex]) return;
      placed[vertex] = true;
      parents_[vertex] = parent;
      order.push_back(vertex);
    };
    for (size_t root = 0; root < graph_.root_count; ++root) {
      if (inputs[root] == 0) place(root, kNone);
    }
    for (size_t done = 0, spare = 0; done < count; ++done) {
      // Only damage makes a cycle. Its nodes never come free, so one is taken as it is.
      while (done == order.size()) place(spare++, kNone);
      for (const size_t next : graph_.vertices[order[done]].next) {
        if (--inputs[next] == 0) place(next, order[done]);
      }
    }
    return order;
  }

  void add_branch(size_t vertex, std::string first, const std::string& rest) {
    while (vertex != kNone) {
      check_interrupt();
      rows_.push_back({vertex, std::exchange(first, rest)});
      const std::vector<size_t>& next = graph_.vertices[vertex].next;
      size_t largest = kNone;
      for (const size_t child : next) {
        if (parents_[child] == vertex && (largest == kNone || sizes_[child] >= sizes_[largest]))
          largest = child;
      }
      std::unordered_set<size_t> shown{largest};
      for (const size_t child : next) {
        if (!shown.insert(child).second) continue;
        if (parents_[child] == vertex) {
          add_branch(child, rest + "├─ ", rest + "│  ");
        } else {
          const bool last = largest == kNone && child == next.back();
          rows_.push_back({child, rest + (last ? "└─ " : "├─ "), true});
        }
      }
      vertex = largest;
    }
  }

  const Graph& graph_;
  std::vector<size_t> parents_;
  std::vector<size_t> sizes_;
  std::vector<TreeRow> rows_;
};

}  // namespace

Graph graph_below(Reader& reader, Address node, const State& state) {
  Graph graph = read_graph(reader, {node});
  add_marks(graph, state);
  return graph;
}

Graph graph_of(Reader& reader, const Waiting& waiting, const State& state) {
  Graph graph;
  std::optional<std::unordered_set<Address>> needed;
  try {
    graph = read_graph(reader, reader.roots(waiting.graph_task));
    needed = reader.needed_nodes(waiting.graph_task);
  } catch (const ReadError& error) {
    graph.problems.emplace_back(error.what());
  }
  graph.graph_task = waiting.graph_task;
  std::ranges::copy(waiting.problems, std::back_inserter(graph.problems));
  add_marks(graph, state);
  // The engine keeps no list of what has run. It is all the rest, if nothing is missing.
  if (!graph.problems.empty()) return graph;
  for (Graph::Vertex& vertex : graph.vertices) {
    if (vertex.mark != Mark::kNone || !vertex.problem.empty()) continue;
    vertex.mark = !needed || needed->contains(vertex.node.address) ? Mark::kDone : Mark::kNotNeeded;
  }
  return graph;
}

std::vector<TreeRow> as_tree(const Graph& graph) {
  return TreeWriter(graph).write();
}

}  // namespace pyext::autograd
