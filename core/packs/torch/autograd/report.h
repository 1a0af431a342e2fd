#pragma once

#include <span>
#include <string>

#include "inspect/report/style.h"
#include "packs/torch/autograd/graph.h"
#include "packs/torch/autograd/state.h"

namespace pyext::autograd {

// Each list is cut after `limit` lines, with a count of the rest.
std::string engine_as_text(const State& state, size_t limit, const Style& style);
std::string graphs_as_text(std::span<const Graph> graphs, size_t limit, const Style& style);

// The format of docs/autograd.md, as one line of ASCII.
std::string engine_as_json(const State& state);

std::string graphs_as_dot(std::span<const Graph> graphs);

// "running", "waiting for 2 inputs"; empty for no mark.
std::string mark_text(const Graph::Vertex& vertex);
// "graph task 3 of thread 4182 "MainThread", depth 1".
std::string graph_task_text(const GraphTask& graph_task);
// "train.py:30".
std::string place_text(const ForwardLine& forward);

}  // namespace pyext::autograd
