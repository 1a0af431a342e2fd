#pragma once

#include <string>

#include "packs/torch/autograd/reader.h"

// One line on each of the engine's objects, for the pretty-printers. All throw as Reader does.
namespace pyext::autograd {

std::string node_summary(Reader& reader, Address node);
std::string edge_summary(Reader& reader, Bytes edge);
std::string task_summary(Reader& reader, Address task);
std::string graph_task_summary(Reader& reader, Address graph_task);
std::string queue_summary(Reader& reader, Address queue);

// "seq 3, graph task 0, depth 0, gradient [2, 3]".
std::string task_facts(const Task& task);

}  // namespace pyext::autograd
