#include "inspect/report/json.h"
#include "packs/torch/autograd/report.h"

namespace pyext::autograd {
namespace {

using namespace json;

constexpr int kAutogradFormat = 1;

Json node_json(const Node& node, const std::optional<GraphTask>& graph_task) {
  Json forward;
  if (node.forward) {
    forward = {{"file", node.forward->file},
               {"line", node.forward->line},
               {"function", node.forward->function},
               {"source", or_null(node.forward->source)}};
  }
  return {{"name", or_null(node.name)},
          {"sequence_nr", node.address ? Json(node.sequence_nr) : Json()},
          {"address", node.address ? Json(hex(node.address)) : Json()},
          {"parameter", or_null(node.parameter)},
          {"forward", std::move(forward)},
          {"graph_task", graph_task ? Json(graph_task->id) : Json()},
          {"depth", graph_task ? Json(graph_task->depth) : Json()}};
}

void write_task(std::string& out, const Task& task) {
  constexpr std::array kKinds{"node", "wake", "shutdown"};
  Json object = node_json(task.node, task.graph_task);
  object["kind"] = kKinds.at(static_cast<size_t>(task.kind));
  Json& shapes = object["gradients"] = Json::array();
  for (const Gradient& gradient : task.gradients) shapes.push_back(or_null(gradient.shape));
  out += dump(object);
}

void write_queue(std::string& out, const Queue& queue) {
  out += dump({{"device", queue.device ? fmt::format("device:{}", *queue.device) : "cpu"},
               {"tid", or_null(queue.thread.tid)},
               {"address", hex(queue.address)},
               {"problems", queue.problems}});
  add_array(out, "tasks", queue.tasks, write_task);
}

void write_graph_task(std::string& out, const Waiting& waiting) {
  const GraphTask& graph_task = waiting.graph_task;
  out += dump({{"id", graph_task.id},
               {"depth", graph_task.depth},
               {"tid", or_null(graph_task.caller.tid)},
               {"failed", graph_task.failed},
               {"finished", waiting.finished},
               {"problems", waiting.problems}});
  add_array(out, "waiting", waiting.nodes, [&](std::string& text, const WaitingNode& each) {
    Json object = node_json(each.node, graph_task);
    object["lacks"] = each.lacks;
    text += dump(object);
  });
}

}  // namespace

std::string engine_as_json(const State& state) {
  Json running = Json::array();
  for (const Running& each : state.running) {
    for (const Task& task : each.tasks) {
      running.push_back(node_json(task.node, task.graph_task));
      running.back()["tid"] = each.thread.tid;
    }
  }
  std::string out = dump({{"format", kAutogradFormat},
                          {"pid", state.pid},
                          {"notes", state.notes},
                          {"running", std::move(running)}});
  add_array(out, "queues", state.queues, write_queue);
  add_array(out, "graph_tasks", state.waiting, write_graph_task);
  return out + "\n";
}

}  // namespace pyext::autograd
