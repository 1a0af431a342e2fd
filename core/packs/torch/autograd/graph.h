#pragma once

#include <string>
#include <vector>

#include "packs/torch/autograd/reader.h"

namespace pyext::autograd {

// A node's part in a backward that is running.
enum class Mark : uint8_t { kNone, kDone, kRunning, kReady, kWaiting, kNotNeeded };

struct Graph {
  struct Vertex {
    Node node;
    Mark mark = Mark::kNone;
    int lacks = 0;
    std::vector<size_t> next;
    std::string problem;  // why it, or its edges, cannot be read
  };

  std::optional<GraphTask> graph_task;
  std::vector<Vertex> vertices;  // breadth first, from the roots
  size_t root_count = 0;
  std::vector<std::string> problems;
};

// The nodes below one, marked by all that `state` says of them.
Graph graph_below(Reader& reader, Address node, const State& state);
// All the nodes of one call of backward().
Graph graph_of(Reader& reader, const Waiting& waiting, const State& state);

// One line of a graph as a tree.
struct TreeRow {
  size_t vertex = 0;
  std::string prefix;
  bool reference = false;  // the node has a line of its own elsewhere
};

// Each node stands below the last node that it waits for. Of a node's branches the largest comes
// last and is not indented, so that the width grows only with the logarithm of the size.
std::vector<TreeRow> as_tree(const Graph& graph);

}  // namespace pyext::autograd
