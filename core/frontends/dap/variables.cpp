#include "frontends/dap/variables.h"

#include <algorithm>

#include "frontends/dap/completions.h"
#include "frontends/dap/expression_syntax.h"
#include "frontends/dap/native_nodes.h"
#include "frontends/dap/read_expression.h"
#include "frontends/dap/tensor_view.h"
#include "frontends/dap/value_nodes.h"
#include "packs/expression.h"
#include "support/log.h"
#include "support/text.h"

namespace pyext::dap {
namespace {

using control::Destination;

constexpr double kSecondsForWatch = 5;
constexpr double kSecondsForConsole = 60;
constexpr size_t kLengthInConsole = 20'000;
constexpr size_t kLengthInClipboard = 1'000'000;
constexpr uint64_t kLargestCount = INT32_MAX;  // in the protocol

constexpr std::string_view kCoreCannotRun = "a core file cannot run code";
constexpr std::string_view kCoreCannotChange = "a core file cannot be changed.";

int frame_in(const Json& arguments) {
  return optional_argument<int>(arguments, "frameId").value_or(0);
}

std::string expression_in(const Json& arguments, const char* name) {
  std::string text = dedented(argument<std::string>(arguments, name));
  if (text.empty()) throw Error("the {} is empty.", name);
  return text.substr(text.find_first_not_of('\n'));
}

// Empty if it can run in the frame's thread.
std::string_view why_code_cannot_run(const Reading& reading) {
  Context& context = reading.context;
  if (context.host().is_core()) return kCoreCannotRun;
  if (!is_python(reading.frame)) return "";
  const SelectedFrame selected(context);
  if (control::is_at_python_stop(selected.stacks().threads.front(), context.host())) return "";
  return "Python runs only in a thread that has stopped at a Python line. A step out or over leads "
         "to one";
}

// Whether Python would show the value otherwise than by its items and attributes, as it does a
// date.
bool has_own_repr(const Reading& reading, Node& node) {
  const auto content = node.content(reading);
  const auto* object = content ? std::get_if<cpython::Object>(&*content) : nullptr;
  if (!object) return false;
  cpython::Types& types = reading.values().types();
  const cpython::Type& type = types.of(*object);
  const cpython::Object method = types.class_attribute(type.address, "__repr__");
  // The name of a native type has its module in it, unless it is built in.
  return (method && types.of(method).derives_from("function")) ||
         contains(type.native_bases.front(), ".");
}

Paging paging_in(const Json& arguments) {
  const auto filter = optional_argument<std::string>(arguments, "filter");
  if (filter && filter != "named" && filter != "indexed")
    throw Error(R"("filter" must be "named" or "indexed".)");
  return {filter != "indexed", filter != "named",
          optional_argument<uint32_t>(arguments, "start").value_or(0),
          optional_argument<uint32_t>(arguments, "count").value_or(0)};
}

}  // namespace

void Variables::forget() {
  references_.clear();
  native_.forget();
}

void Variables::read(int frame, const std::function<void(const Reading&)>& work) {
  program_.in_frame(frame, [&](Context& context, const Frame& found) {
    const uint64_t count = context.debugger() ? context.debugger()->stop_count() : 0;
    if (std::exchange(stop_count_, count) != count) {
      ++version_;
      native_.refresh();
    }
    work({context, found, native_, version_});
  });
}

void Variables::change(int frame, const std::function<void(const Reading&)>& work) {
  read(frame, [&](const Reading& reading) {
    refresh();  // Even work that fails may have changed something.
    work(reading);
  });
}

control::Evaluated Variables::run_python(int frame, const control::Evaluation::Request& request) {
  refresh();
  control::Evaluated result = program_.run_python(frame, request);
  if (!result.has_failed) return result;
  // Only the console has room for the line that says where it was raised.
  throw Error(request.is_expression ? result.text.substr(0, result.text.find('\n')) : result.text);
}

int Variables::refer_to(int frame, const NodePtr& node) {
  last_reference_ = (last_reference_ % INT32_MAX) + 1;
  references_[last_reference_] = {frame, node};
  return last_reference_;
}

Variables::Reference& Variables::container_in(const Json& arguments) {
  const int number = argument<int>(arguments, "variablesReference");
  const auto found = references_.find(number);
  if (found == references_.end())
    throw Error("there is no variable {} at this stop of the program.", number);
  return found->second;
}

NodePtr Variables::child_in(const Json& arguments) {
  const auto name = argument<std::string>(arguments, "name");
  const Reference& container = container_in(arguments);
  if (!container.listed.contains(name))
    variables({{"variablesReference", arguments.at("variablesReference")}});
  const auto found = container.listed.find(name);
  if (found == container.listed.end())
    throw Error("{} has no \"{}\".", container.node->label().name, name);
  return found->second;
}

Json Variables::describe(int frame, const Reading& reading, const NodePtr& node, size_t length) {
  Json described{{"variablesReference", 0}};
  try {
    const Node::Shown shown = node->show(reading, length);
    described["value"] = printable(shown.text);
    if (!shown.type.empty()) described["type"] = printable(shown.type);
    if (shown.is_array) described["__vscodeVariableMenuContext"] = "tensor";
    const std::optional<uint64_t> items = node->item_count(reading);
    std::optional<size_t> named = node->named_count(reading);
    if (items == 0 && named == 0) return described;
    // A client that is told either count asks only for what the counts promise.
    if (!named && items > 0) named = count_named_rows(node, reading);
    if (items && named) {
      described["indexedVariables"] = std::min(*items, kLargestCount);
      described["namedVariables"] = *named;
    }
    described["variablesReference"] = refer_to(frame, node);
  } catch (const Error& error) {
    if (!described.contains("value")) described["value"] = printable(error.what());
    log::debug("{} cannot be read: {}", node->label().name, error.what());
  }
  return described;
}

Json Variables::describe_after_set(int frame, const NodePtr& node) {
  Json described;
  read(frame,
       [&](const Reading& reading) { described = describe(frame, reading, node, kListedLength); });
  return described;
}

Json Variables::scopes(const Json& arguments) {
  const int frame = argument<int>(arguments, "frameId");
  Nodes nodes;
  read(frame, [&](const Reading& reading) {
    nodes = is_python(reading.frame) ? Nodes{python_locals_node(), python_globals_node()}
                                     : Nodes{native_locals_node()};
  });
  Json scopes = Json::array();
  for (const NodePtr& node : nodes) {
    scopes.push_back({{"name", node->label().name},
                      {"variablesReference", refer_to(frame, node)},
                      {"expensive", false}});
  }
  scopes[0]["presentationHint"] = "locals";
  return {{"scopes", std::move(scopes)}};
}

Json Variables::variables(const Json& arguments) {
  Reference& container = container_in(arguments);
  const Paging paging = paging_in(arguments);
  Json rows = Json::array();
  read(container.frame, [&](const Reading& reading) {
    for (const NodePtr& node : children_of(container.node, reading, paging)) {
      const auto& [name, expression, group] = node->label();
      Json row = describe(container.frame, reading, node, kListedLength);
      row["name"] = printable(name);
      if (!expression.empty() && printable(expression) == expression)
        row["evaluateName"] = expression;
      if (!node->native() && !node->destination())
        row["presentationHint"] = {{"attributes", {"readOnly"}}};
      container.listed[printable(name)] = node;
      rows.push_back(std::move(row));
    }
  });
  return {{"variables", std::move(rows)}};
}

NodePtr Variables::read_unless_it_must_run(const Reading& reading, const std::string& expression,
                                           Rights rights) {
  const bool is_in_python = is_python(reading.frame);
  const bool is_console = rights == Rights::kChange;
  if (!is_in_python && !is_console) refuse_assignment(expression);
  const std::string_view why_not =
      rights == Rights::kRead ? "a hover runs no code" : why_code_cannot_run(reading);
  const bool can_run_python = is_in_python && why_not.empty();
  try {
    NodePtr node = read_expression(reading, expression,
                                   can_run_python ? Overrides::kRefuse : Overrides::kBypass);
    return can_run_python && is_console && has_own_repr(reading, *node) ? nullptr : node;
  } catch (const Error& error) {
    log::debug("'{}' cannot be read: {}", expression, error.what());
    if (why_not.empty()) return nullptr;
    if (dynamic_cast<const NeedsCode*>(&error))
      throw Error("this needs Python to run, but {}.", why_not);
    if (!is_in_python && is_console && assigns(expression))
      throw Error(std::string(kCoreCannotChange));
    throw;
  }
}

Variables::Result Variables::result_of(int frame, const std::string& expression, Rights rights) {
  NodePtr node;
  bool is_in_python = false;
  read(frame, [&](const Reading& reading) {
    is_in_python = is_python(reading.frame);
    node = read_unless_it_must_run(reading, expression, rights);
  });
  if (node) return {node};
  if (is_in_python) return python_result_of(frame, expression, rights);
  change(frame, [&](const Reading& reading) { node = run_native_expression(reading, expression); });
  return {node};
}

Variables::Result Variables::python_result_of(int frame, const std::string& source, Rights rights) {
  const bool is_console = rights == Rights::kChange;
  const control::Evaluated result =
      run_python(frame, {.source = source,
                         .seconds = is_console ? kSecondsForConsole : kSecondsForWatch,
                         .length = is_console ? kLengthInConsole : kSingleLength,
                         .is_expression = !is_console,
                         .keeps_result = true});
  if (!result.object) return {nullptr, result.text};
  const bool is_operand = source.find_first_of("\n;#") == std::string::npos;
  const ValueWay way{[object = result.object](const Reading&) { return object; },
                     Destination{.start = Destination::Start::kResult, .result = result.object}};
  NodePtr node;
  read(frame, [&](const Reading& reading) {
    node = value_node({source, is_operand ? as_operand(source) : ""}, way, result.object, reading);
  });
  return {node, result.text};
}

Json Variables::evaluate(const Json& arguments) {
  const int frame = frame_in(arguments);
  const std::string expression = expression_in(arguments, "expression");
  const auto context = optional_argument<std::string>(arguments, "context").value_or("watch");
  Rights rights = context == "watch" ? Rights::kCall : Rights::kRead;
  size_t length = kSingleLength;
  if (context == "repl") {
    rights = Rights::kChange;
    length = kLengthInConsole;
  } else if (context == "clipboard" || context == "variables") {  // to copy a row's value
    length = kLengthInClipboard;
  }
  const Result result = result_of(frame, expression, rights);
  Json body{{"value", ""}, {"variablesReference", 0}};
  if (result.node) {
    read(frame, [&](const Reading& reading) {
      body = describe(frame, reading, result.node, result.text ? kListedLength : length);
    });
  }
  // A watch has one line, and pyext's own text of an array says more than the start of its repr.
  const bool prefers_own =
      rights != Rights::kChange && body.contains("__vscodeVariableMenuContext");
  body["result"] =
      result.text && !prefers_own ? Json(printable_lines(*result.text)) : body["value"];
  body.erase("value");
  return body;
}

void Variables::assign(int frame, const Node& node, const std::string& value) {
  const std::optional<Destination> destination = node.destination();
  read(frame, [&](const Reading& reading) {
    if (reading.context.host().is_core()) throw Error(std::string(kCoreCannotChange));
    if (node.native()) return;
    if (!destination) {
      throw Error(is_python(reading.frame)
                      ? "this is no variable, so it cannot be set."
                      : "from a native frame, only native variables can be set.");
    }
    if (const auto why = why_code_cannot_run(reading); !why.empty())
      throw Error("setting a value needs Python to run, but {}.", why);
  });
  if (const NativeVariable* variable = node.native()) {
    change(frame, [&](const Reading& reading) {
      native_.assign(variable->handle, with_debuggers_names(reading, value));
    });
    return;
  }
  run_python(frame, {.source = value,
                     .seconds = kSecondsForWatch,
                     .is_expression = true,
                     .destination = destination});
}

Json Variables::set_variable(const Json& arguments) {
  const int frame = container_in(arguments).frame;
  const NodePtr node = child_in(arguments);
  assign(frame, *node, expression_in(arguments, "value"));
  return describe_after_set(frame, node);
}

Json Variables::set_expression(const Json& arguments) {
  const int frame = frame_in(arguments);
  const std::string expression = expression_in(arguments, "expression");
  const std::string value = expression_in(arguments, "value");
  NodePtr node;
  std::string target = expression;
  read(frame, [&](const Reading& reading) {
    if (reading.context.host().is_core()) throw Error(std::string(kCoreCannotChange));
    if (!is_python(reading.frame)) {
      node = read_expression(reading, expression);
    } else if (const auto why = why_code_cannot_run(reading); !why.empty()) {
      throw Error("setting a value needs Python to run, but {}.", why);
    } else {
      target = assignable(reading, expression);
    }
  });
  if (node) {
    assign(frame, *node, value);
  } else {
    run_python(frame, {.source = fmt::format("({}) = (\n{}\n)", target, value),
                       .seconds = kSecondsForWatch});
    node = result_of(frame, expression, Rights::kCall).node;
  }
  return describe_after_set(frame, node);
}

Json Variables::completions(const Json& arguments) {
  Json targets;
  read(frame_in(arguments),
       [&](const Reading& reading) { targets = complete_names(reading, arguments); });
  return {{"targets", std::move(targets)}};
}

Json Variables::view_tensor(const Json& arguments) {
  const bool is_row = optional_argument<int>(arguments, "variablesReference").has_value();
  const int frame = is_row ? container_in(arguments).frame : frame_in(arguments);
  const std::string typed = is_row ? "" : expression_in(arguments, "expression");
  const NodePtr node = is_row ? child_in(arguments) : result_of(frame, typed, Rights::kCall).node;
  if (!node) throw Error("{} is no tensor or array.", typed);
  const Node::Label& label = node->label();
  const bool is_item = label.name.starts_with('[') && !label.expression.empty();
  const std::string& own_name = is_item ? label.expression : label.name;
  const std::string& name = is_row ? own_name : typed;
  Json body;
  read(frame, [&](const Reading& reading) {
    const auto content = node->content(reading);
    const auto view = content ? view_in(reading.values(), *content) : std::nullopt;
    if (!view) throw Error("{} is no tensor or array.", name);
    body = tensor_view_body(reading.values().memory(), name, *view);
  });
  return body;
}

}  // namespace pyext::dap
