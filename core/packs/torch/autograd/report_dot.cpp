#include "packs/torch/autograd/report.h"
#include "support/interrupt.h"
#include "support/text.h"

namespace pyext::autograd {
namespace {

std::string escaped(std::string_view text) {
  std::string out;
  for (const char c : printable(text)) {
    if (c == '"' || c == '\\') out += '\\';
    out += c == '&' ? "&amp;" : std::string(1, c);
  }
  return out;
}

std::string_view colour_of(Mark mark) {
  if (mark == Mark::kRunning) return "tomato";
  if (mark == Mark::kReady) return "gold";
  if (mark == Mark::kWaiting) return "lightblue";
  return mark == Mark::kDone ? "lightgrey" : "white";
}

std::string label_of(const Graph::Vertex& vertex) {
  if (vertex.node.name.empty()) return escaped(vertex.problem);
  std::string label = escaped(vertex.node.label());
  if (!vertex.node.runs_first()) label += "\\nseq " + vertex.node.sequence_text();
  if (vertex.node.forward) label += "\\n" + escaped(place_text(*vertex.node.forward));
  return vertex.mark == Mark::kNone ? label : label + "\\n" + mark_text(vertex);
}

}  // namespace

std::string graphs_as_dot(std::span<const Graph> graphs) {
  std::string out = "digraph autograd {\n  node [shape=box, style=filled];\n";
  size_t first = 0;
  for (const Graph& graph : graphs) {
    if (graph.graph_task) {
      out += fmt::format("  subgraph cluster_{} {{\n  label=\"{}\";\n", first,
                         escaped(graph_task_text(*graph.graph_task)));
    }
    for (size_t i = 0; i < graph.vertices.size(); ++i) {
      check_interrupt();
      const Graph::Vertex& vertex = graph.vertices[i];
      out += fmt::format("  n{} [label=\"{}\", fillcolor={}];\n", first + i, label_of(vertex),
                         colour_of(vertex.mark));
      for (const size_t next : vertex.next)
        out += fmt::format("  n{} -> n{};\n", first + i, first + next);
    }
    if (graph.graph_task) out += "  }\n";
    first += graph.vertices.size();
  }
  return out + "}\n";
}

}  // namespace pyext::autograd
