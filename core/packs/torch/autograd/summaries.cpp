#include "packs/torch/autograd/summaries.h"

#include "support/text.h"

namespace pyext::autograd {
namespace {

constexpr size_t kListed = 8;

template <class Items, class Text>
std::string first_few(const Items& items, Text text) {
  std::string list;
  for (size_t i = 0; i < std::min(items.size(), kListed); ++i) {
    list.append(i > 0 ? ", " : "").append(text(items[i]));
  }
  return items.size() > kListed
             ? fmt::format("{} and {} more", list, with_commas(items.size() - kListed))
             : list;
}

std::string node_text(const Node& node) {
  return fmt::format("{} seq {}", node.label(), node.sequence_text());
}

std::string gradients_text(const Task& task) {
  return (task.gradients.size() == 1 ? "gradient " : "gradients ") +
         first_few(task.gradients, [](const Gradient& gradient) { return gradient.text; });
}

}  // namespace

std::string task_facts(const Task& task) {
  std::string facts = task.graph_task ? fmt::format("graph task {}, depth {}", task.graph_task->id,
                                                    task.graph_task->depth)
                                      : "its graph task has ended";
  if (task.kind != Task::Kind::kNode) return task.graph_task ? facts : "";
  facts = fmt::format("seq {}, {}", task.node.sequence_text(), facts);
  return task.gradients.empty() ? facts : facts + ", " + gradients_text(task);
}

std::string node_summary(Reader& reader, Address node) {
  const std::string head = node_text(reader.node(node));
  const std::string next = first_few(reader.next_nodes(node), [&](Address each) {
    return each ? reader.node(each).label() : "none";
  });
  return fmt::format("<Node {}{}{}>", head, next.empty() ? "" : ", next: ", next);
}

std::string edge_summary(Reader& reader, Bytes edge) {
  const auto& l = reader.layout().edge;
  const auto at = [&](int32_t offset) {
    Cursor cursor(edge, "the edge");
    cursor.take(static_cast<uint64_t>(offset));
    return cursor;
  };
  const auto node = at(l.node.offset).read<Address>();
  if (!node) return "<Edge to nothing>";
  return fmt::format("<Edge to input {} of {}>", at(l.input.offset).read<uint32_t>(),
                     node_text(reader.node(node)));
}

std::string task_summary(Reader& reader, Address task) {
  const Task read = reader.task(task);
  return fmt::format("<NodeTask {} {}>", read.label(), task_facts(read));
}

std::string graph_task_summary(Reader& reader, Address graph_task) {
  const GraphTask read = reader.graph_task(graph_task);
  return fmt::format("<GraphTask {}, depth {}{}: {} ready or running, {} waiting>", read.id,
                     read.depth, read.failed ? ", failed" : "", with_commas(read.outstanding),
                     with_commas(reader.count_waiting(read)));
}

std::string queue_summary(Reader& reader, Address queue) {
  const Queue read = reader.queue(queue);
  std::string text = count_of(read.tasks.size(), "task");
  if (!read.tasks.empty())
    text += ": " + first_few(read.tasks, [](const Task& task) { return task.label(); });
  for (const std::string& problem : read.problems) text += "; " + problem;
  return fmt::format("<ReadyQueue of {}>", text);
}

}  // namespace pyext::autograd
