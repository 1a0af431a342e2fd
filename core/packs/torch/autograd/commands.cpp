#include "packs/torch/autograd/commands.h"
#include "inspect/stack/saved_report.h"

#include "packs/expression.h"
#include "packs/torch/autograd/engine.h"
#include "packs/torch/autograd/report.h"
#include "packs/torch/identify.h"
#include "packs/torch/reader.h"
#include "support/environment.h"
#include "support/new_file.h"
#include "support/text.h"

namespace pyext::autograd {
namespace {

constexpr Option kAllOption{"all", 'a', "", "Do not cut long output."};
constexpr size_t kListedTasks = 20;
constexpr size_t kListedLines = 100;

Reader& reader_of(Values& values) {
  return values.reader<torch::Reader>().autograd();
}

bool has_torch(Context& context) {
  return torch::find_c10(context.stop().process()) != nullptr;
}

State read_engine(Context& context) {
  Stop& stop = context.stop();
  require_memory(stop.process().target());
  State state;
  if (has_torch(context)) {
    const Capture threads =
        capture(stop.process(), stop.installation(), {}, std::nullopt, context.selected_thread());
    state = read_state(stop.process(), reader_of(stop.values()), threads);
    std::ranges::copy(threads.notes, std::back_inserter(state.notes));
  }
  state.pid = stop.process().target().info().pid;
  std::ranges::copy(stop.process().target().info().notes, std::back_inserter(state.notes));
  if (state.is_idle()) {
    state.notes.emplace_back(has_torch(context) ? "No backward is running."
                                                : "The process has not loaded torch.");
  }
  return state;
}

void print_notes(Context& context, const State& state) {
  for (const std::string& note : state.notes) context.print(Style::plain(note) + "\n");
}

void show_queues(Context& context, const Arguments& arguments) {
  const State state = read_engine(context);
  if (arguments.has("json")) {
    context.print(engine_as_json(state));
  } else if (state.is_idle()) {
    print_notes(context, state);
  } else {
    context.print(
        engine_as_text(state, arguments.has("all") ? SIZE_MAX : kListedTasks, context.style()));
  }
}

// A tensor's grad_fn, or the node behind a grad_fn object. Null for any other value.
Address node_of(Values& values, const ValueContent& value) {
  if (const auto* view = std::get_if<tensor::View>(&value)) return view->node;
  const auto* object = std::get_if<cpython::Object>(&value);
  if (!object) return {};
  if (const auto view = values.view_of(*object)) return view->node;
  return values.reader<torch::Reader>().tensors().node_behind(*object);
}

Address root_node(Context& context, std::string expression) {
  Values& values = context.stop().values();
  const auto address = as_address(expression);
  if (address && reader_of(values).is_node(*address)) return *address;
  // That is a property, which pyext cannot call.
  constexpr std::string_view kProperty = ".grad_fn";
  if (expression.ends_with(kProperty)) expression.resize(expression.size() - kProperty.size());
  // In backward the loss is a variable of a frame far out.
  const auto has_node = [&](const ValueContent& value) {
    return static_cast<bool>(node_of(values, value));
  };
  if (const Address node = node_of(values, evaluate_far(context, expression, has_node)))
    return node;
  throw Error("{} has no grad_fn: it is a leaf, needs no gradient, or is no tensor.", expression);
}

void show_graph(Context& context, const Arguments& arguments) {
  const std::string expression = arguments.expression();
  const State state = read_engine(context);
  if (!has_torch(context) || (expression.empty() && state.is_idle())) {
    if (arguments.has("dot")) throw Error("nothing was saved. {}", state.notes.back());
    context.print(Style::plain(state.notes.back()) +
                  (has_torch(context) ? " Give a tensor, as in `autograd-graph loss`.\n" : "\n"));
    return;
  }
  Reader& reader = reader_of(context.stop().values());
  std::vector<Graph> graphs;
  if (!expression.empty()) {
    reader.layout();  // which throws if there is none
    graphs.push_back(graph_below(reader, root_node(context, expression), state));
  } else {
    for (auto each = state.waiting.rbegin(); each != state.waiting.rend(); ++each) {
      graphs.push_back(graph_of(reader, *each, state));
    }
  }
  print_notes(context, state.is_idle() ? State{} : state);
  const auto path = arguments.options.find("dot");
  if (path == arguments.options.end()) {
    context.print(
        graphs_as_text(graphs, arguments.has("all") ? SIZE_MAX : kListedLines, context.style()));
    return;
  }
  replace_file(expand_home(path->second), graphs_as_dot(graphs));
  size_t count = 0;
  for (const Graph& graph : graphs) count += graph.vertices.size();
  context.print(
      Style::plain(fmt::format("Saved {} to {}.", count_of(count, "node"), path->second)) + "\n");
}

}  // namespace

std::vector<Command> commands() {
  return {
      {.name = "autograd-queue",
       .summary = "Print what backward is running, what runs next, and what still waits.",
       .details = "Each queue's tasks come in the order in which they will pop.",
       .options = {kAllOption, {"json", 'j', "", "Print all of it as JSON."}},
       .run = show_queues},
      {.name = "autograd-graph",
       .operands = "[EXPR]",
       .summary = "Print the graph below a tensor, or that of each running backward.",
       .details =
           "EXPR is as for print-tensor, or the address of a node. A node passes gradients to\n"
           "the branches below it, and to the next line of the same indentation.",
       .options = {kAllOption, {"dot", 'd', "F.dot", "Save all of it for Graphviz instead."}},
       .run = show_graph},
  };
}

}  // namespace pyext::autograd
