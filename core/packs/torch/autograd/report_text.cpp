#include <algorithm>

#include "inspect/report/paths.h"
#include "inspect/report/stack_text.h"
#include "packs/torch/autograd/report.h"
#include "packs/torch/autograd/summaries.h"
#include "support/file.h"
#include "support/text.h"

namespace pyext::autograd {
namespace {

constexpr size_t kWidestLabel = 48;
constexpr size_t kLongestForwardSource = 100;

std::string thread_text(const Thread& thread) {
  return thread_label(thread.tid, thread.name);
}

std::string cut_text(size_t count, std::string_view noun) {
  return fmt::format("… {}. --all shows them.", count_of(count, noun));
}

class EngineWriter {
 public:
  EngineWriter(size_t limit, const Style& style) : limit_(limit), style_(style) {}

  std::string write(const State& state) {
    for (const std::string& note : state.notes) out_ += style_.warning(note) + "\n";
    for (const Running& running : state.running) {
      list(fmt::format("Running in thread {}{}", thread_text(running.thread),
                       running.tasks.size() > 1 ? ", innermost first" : ""),
           {}, running.tasks, false, "more node");
    }
    std::vector<std::string> idle;
    for (const Queue& queue : state.queues) {
      if (queue.device && queue.tasks.empty() && queue.problems.empty()) {
        idle.push_back(std::to_string(*queue.device));
      } else {
        list(queue_heading(queue), queue.problems, queue.tasks, true, "more task");
      }
    }
    if (!idle.empty()) {
      out_ += style_.heading(fmt::format("Queue{0} of device{0} {1}: empty",
                                         idle.size() > 1 ? "s" : "", list_of(idle))) +
              "\n";
    }
    // The newest are the innermost, and matter most.
    const auto newest = std::span(state.waiting).last(std::min(state.waiting.size(), limit_));
    if (newest.size() < state.waiting.size()) {
      out_ +=
          style_.faint(cut_text(state.waiting.size() - newest.size(), "older graph task")) + "\n";
    }
    for (const Waiting& waiting : newest) {
      list(waiting_heading(waiting), waiting.problems, waiting.nodes, false, "more node");
    }
    if (any_node_ && !any_forward_line_) {
      out_ += style_.faint(
                  "To see the line that made each node, run the forward pass under "
                  "torch.autograd.detect_anomaly().") +
              "\n";
    }
    return std::move(out_);
  }

 private:
  static std::string waiting_heading(const Waiting& waiting) {
    const std::string name = graph_task_text(waiting.graph_task);
    if (waiting.finished) {
      return fmt::format(
          "All nodes of {} have run. It is in its final callbacks, where DDP waits for the other "
          "ranks.",
          name);
    }
    if (waiting.nodes.empty() && !waiting.problems.empty()) return "Waiting in " + name;
    return fmt::format("Waiting in {}: {}", name, count_of(waiting.nodes.size(), "node"));
  }

  static std::string queue_heading(const Queue& queue) {
    std::string heading =
        queue.device ? fmt::format("Queue of device {}", *queue.device) : "CPU queue";
    if (queue.thread.tid != 0)
      heading += (queue.device ? ", in thread " : " of thread ") + thread_text(queue.thread);
    if (queue.tasks.empty()) return queue.problems.empty() ? heading + ": empty" : heading;
    return fmt::format("{}: {}{}", heading, count_of(queue.tasks.size(), "task"),
                       queue.tasks.size() > 1 ? ", next first" : "");
  }

  static std::string label(const Task& task) { return task.label(); }
  static std::string label(const WaitingNode& waiting) { return waiting.node.label(); }
  static std::string facts(const Task& task) { return task_facts(task); }
  static std::string facts(const WaitingNode& waiting) {
    return fmt::format("seq {}, lacks {}", waiting.node.sequence_text(),
                       count_of(static_cast<uint32_t>(waiting.lacks), "input"));
  }

  template <class Item>
  void list(const std::string& heading, const std::vector<std::string>& problems,
            const std::vector<Item>& items, bool numbered, std::string_view noun) {
    out_ += style_.heading(heading) + "\n";
    for (const std::string& problem : problems) out_ += "     " + style_.warning(problem) + "\n";
    const auto shown = std::span(items).first(std::min(items.size(), limit_));
    any_node_ = any_node_ || !shown.empty();
    size_t width = 0;
    for (const Item& item : shown)
      width = std::max(width, std::min(label(item).size(), kWidestLabel));
    for (size_t i = 0; i < shown.size(); ++i) {
      out_ += fmt::format("{:>4} {}  {}\n", numbered ? fmt::format("{}.", i + 1) : "",
                          style_.function(fmt::format("{:<{}}", label(shown[i]), width)),
                          Style::plain(facts(shown[i])));
      if (const std::optional<ForwardLine>& forward = shown[i].node.forward) {
        any_forward_line_ = true;
        out_ += fmt::format("       made at {}: {}\n", style_.file(place_text(*forward)),
                            Style::plain(shortened(forward->source, kLongestForwardSource)));
      }
    }
    if (shown.size() < items.size())
      out_ += "     " + style_.faint(cut_text(items.size() - shown.size(), noun)) + "\n";
  }

  size_t limit_;
  const Style& style_;
  std::string out_;
  bool any_node_ = false;
  bool any_forward_line_ = false;
};

std::string row_text(const Graph::Vertex& vertex, bool reference, const Style& style) {
  const Node& node = vertex.node;
  if (node.name.empty()) return style.warning(vertex.problem);
  const std::string number = node.runs_first() ? "" : fmt::format(" seq {}", node.sequence_nr);
  if (reference) return style.faint(fmt::format("→ {}{}", node.label(), number));
  std::string text = style.function(node.label()) + number;
  if (node.forward) text += " at " + style.file(place_text(*node.forward));
  if (!vertex.problem.empty()) text += " " + style.warning(vertex.problem);
  if (vertex.mark == Mark::kNone) return text;
  const std::string mark = "[" + mark_text(vertex) + "]";
  if (vertex.mark == Mark::kRunning) return text + " " + style.alarm(mark);
  return text + " " + (vertex.mark == Mark::kReady ? style.heading(mark) : style.faint(mark));
}

std::string graph_as_text(const Graph& graph, size_t limit, const Style& style) {
  std::string heading = count_of(graph.vertices.size(), "node");
  const auto is_unread = [](const Graph::Vertex& vertex) { return !vertex.problem.empty(); };
  if (std::ranges::any_of(graph.vertices, is_unread)) heading.insert(0, "At least ");
  if (graph.graph_task) heading += " in " + graph_task_text(*graph.graph_task);
  std::string out = style.heading(heading) + "\n";
  for (const std::string& problem : graph.problems) out += style.warning(problem) + "\n";

  // What is cut keeps the running node in view.
  const std::vector<TreeRow> rows = as_tree(graph);
  const auto running = std::ranges::find_if(rows, [&](const TreeRow& row) {
    return !row.reference && graph.vertices[row.vertex].mark == Mark::kRunning;
  });
  const size_t count = std::min(limit, rows.size());
  const size_t focus = running == rows.end() ? 0 : static_cast<size_t>(running - rows.begin());
  const size_t first = std::min(focus - std::min(focus, count / 2), rows.size() - count);
  if (first > 0) out += style.faint(cut_text(first, "earlier line")) + "\n";
  for (const TreeRow& row : std::span(rows).subspan(first, count)) {
    out += row.prefix + row_text(graph.vertices[row.vertex], row.reference, style) + "\n";
  }
  if (first + count < rows.size())
    out += style.faint(cut_text(rows.size() - first - count, "more line")) + "\n";
  return out;
}

}  // namespace

std::string mark_text(const Graph::Vertex& vertex) {
  switch (vertex.mark) {
    case Mark::kDone:
      return "done";
    case Mark::kRunning:
      return "running";
    case Mark::kReady:
      return "ready";
    case Mark::kWaiting:
      return "waiting for " + count_of(static_cast<uint32_t>(vertex.lacks), "input");
    case Mark::kNotNeeded:
      return "not needed";
    case Mark::kNone:
      break;
  }
  return "";
}

std::string graph_task_text(const GraphTask& graph_task) {
  std::string text = fmt::format("graph task {}", graph_task.id);
  if (graph_task.caller.tid != 0) text += " of thread " + thread_text(graph_task.caller);
  if (graph_task.depth != 0) text += fmt::format(", depth {}", graph_task.depth);
  return graph_task.failed ? text + ", which has failed" : text;
}

std::string place_text(const ForwardLine& forward) {
  return fmt::format("{}:{}", library_path(forward.file).value_or(base_name(forward.file)),
                     forward.line);
}

std::string engine_as_text(const State& state, size_t limit, const Style& style) {
  return EngineWriter(limit, style).write(state);
}

std::string graphs_as_text(std::span<const Graph> graphs, size_t limit, const Style& style) {
  std::string out;
  size_t lines = 0;
  for (; !graphs.empty() && lines < limit; graphs = graphs.subspan(1)) {
    out += graph_as_text(graphs.front(), limit, style);
    lines += graphs.front().vertices.size() + 1;
  }
  if (!graphs.empty()) out += style.faint(cut_text(graphs.size(), "older graph task")) + "\n";
  if (contains(out, "├")) {
    out +=
        style.faint("A node feeds its branches, and the next line of its own indentation.") + "\n";
  }
  return out;
}

}  // namespace pyext::autograd
