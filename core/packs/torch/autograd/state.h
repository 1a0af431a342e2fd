#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "inspect/target/target.h"

// What the autograd engine is doing, as plain data.
namespace pyext::autograd {

inline constexpr size_t kMostNodes = 1'000'000;

// The user's line that made a node. torch keeps it in anomaly mode.
struct ForwardLine {
  std::string file;
  int line = 0;
  std::string function;
  std::string source;
};

struct Node {
  Address address;
  std::string name;  // as grad_fn.name() gives it
  uint64_t sequence_nr = 0;
  std::string parameter;  // of an AccumulateGrad, where a module in reach holds it
  std::optional<ForwardLine> forward;
  std::string leaf_shape;  // of any other AccumulateGrad

  // torch gives AccumulateGrad the highest number, so that it runs as soon as it can.
  bool runs_first() const { return sequence_nr == UINT64_MAX; }
  // "AccumulateGrad fc1.weight".
  std::string label() const;
  // "12", or "max".
  std::string sequence_text() const { return runs_first() ? "max" : std::to_string(sequence_nr); }
};

// One call of backward() or grad().
struct GraphTask {
  Address address;
  uint64_t id = 0;
  int depth = 0;  // how many other calls it is nested in
  bool failed = false;
  uint64_t outstanding = 0;  // its tasks that are ready or running
  Address queue;             // for its nodes on the CPU
  Thread caller;
};

struct Gradient {
  std::optional<std::vector<int64_t>> shape;
  std::string text;  // "[2, 3]", or why there is no shape
};

struct Task {
  // In the order of their priority, lowest first. The last two have no node.
  enum class Kind : uint8_t { kNode, kWake, kShutdown };

  Kind kind = Kind::kNode;
  Node node;
  std::optional<GraphTask> graph_task;  // nothing once it has ended
  std::vector<Gradient> gradients;      // a running node has taken its own away

  std::string label() const;
};

struct Running {
  Thread thread;
  std::vector<Task> tasks;  // innermost first: more than one in a reentrant backward
};

struct Queue {
  Address address;
  std::optional<size_t> device;  // nothing for a CPU queue
  Thread thread;                 // that pops from it, if that is known
  std::vector<Task> tasks;       // in the order in which they will pop
  std::vector<std::string> problems;
};

struct WaitingNode {
  Node node;
  int lacks = 0;  // inputs
};

struct Waiting {
  GraphTask graph_task;
  bool finished = false;           // all nodes have run, and the final callbacks are running
  std::vector<WaitingNode> nodes;  // highest sequence number first, and then the leaves
  std::vector<std::string> problems;
};

struct State {
  int pid = 0;
  std::vector<Running> running;
  std::vector<Queue> queues;
  std::vector<Waiting> waiting;  // one for each graph task, oldest first
  std::vector<std::string> notes;

  bool is_idle() const { return running.empty() && waiting.empty(); }
};

}  // namespace pyext::autograd
