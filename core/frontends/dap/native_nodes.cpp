#include "frontends/dap/native_nodes.h"

#include <algorithm>
#include <map>
#include <ranges>
#include <set>

#include "frontends/dap/expression_syntax.h"
#include "frontends/dap/value_nodes.h"
#include "inspect/values/native_values.h"
#include "support/log.h"
#include "support/text.h"

namespace pyext::dap {
namespace {

// Throws an Error unless it holds a live object or readable arrays.
ValueContent content_in(Values& values, const NativeVariable& variable) {
  auto content = variable.known ? as_value(values, *variable.known) : std::nullopt;
  if (!content) throw Error("{} holds no Python object or array.", variable.name);
  if (const auto* object = std::get_if<cpython::Object>(&*content)) values.types().of(*object);
  return std::move(*content);
}

// A class can have two unnamed unions, and a pretty-printer can give any names.
void make_names_differ(const Nodes& rows) {
  std::set<std::string> seen;
  for (size_t i = 0; i < rows.size(); ++i) {
    std::string& name = rows[i]->label().name;
    if (!seen.insert(name).second) name += fmt::format(" #{}", i);
  }
}

class NativeNode final : public Node {
 public:
  NativeNode(NativeVariable variable, uint64_t version)
      : Node({variable.name, variable.expression}),
        variable_(std::move(variable)),
        version_(version) {}

  Shown show(const Reading& reading, size_t length) override {
    if (Node* inner = held(reading)) {
      Shown shown = inner->show(reading, length);
      shown.type = variable_.type;
      return shown;
    }
    return {shortened(text_with_preview(reading.native, variable_), length), variable_.type};
  }

  Nodes named(const Reading& reading, size_t limit) override {
    if (Node* inner = held(reading)) return inner->named(reading, limit);
    if (variable_.member_count == 0) return {};
    return rows_of(reading, reading.native.members(variable_.handle, limit));
  }

  std::optional<size_t> named_count(const Reading& reading) override {
    Node* inner = held(reading);
    return inner ? inner->named_count(reading) : variable_.member_count;
  }

  std::optional<uint64_t> item_count(const Reading& reading) override {
    Node* inner = held(reading);
    return inner ? inner->item_count(reading) : variable_.item_count;
  }

  Nodes items(const Reading& reading, uint64_t first, size_t count) override {
    if (Node* inner = held(reading)) return inner->items(reading, first, count);
    return rows_of(reading, reading.native.items(variable_.handle, first, count));
  }

  std::optional<ValueContent> content(const Reading& reading) override {
    Node* inner = held(reading);
    return inner ? inner->content(reading) : std::nullopt;
  }

  const NativeVariable* native() const override { return &variable_; }

 private:
  static Nodes rows_of(const Reading& reading, std::vector<NativeVariable> variables) {
    Nodes rows;
    for (NativeVariable& each : variables) rows.push_back(native_node(std::move(each), reading));
    make_names_differ(rows);
    return rows;
  }

  // Brings variable_ up to date. Returns the row of the object or the arrays that it holds, if any.
  Node* held(const Reading& reading) {
    if (version_ != reading.version) {
      variable_ = reading.native.read(variable_.handle);
      version_ = reading.version;
      held_.reset();
    }
    if (!held_) held_ = variable_.known ? find_held(reading) : nullptr;
    return held_->get();
  }

  NodePtr find_held(const Reading& reading) const try {
    ValueContent content = content_in(reading.values(), variable_);
    // A subscript of a pointer to an array means another array.
    const bool needs_star =
        variable_.is_pointer && !std::holds_alternative<cpython::Object>(content);
    const std::string& own = label().expression;
    std::string expression = own.empty() ? "" : as_operand(own);
    if (needs_star && !own.empty()) expression = "(*" + expression + ")";
    const auto find = [handle = variable_.handle](const Reading& later) {
      return content_in(later.values(), later.native.read(handle));
    };
    return value_node({label().name, expression}, {find}, std::move(content), reading);
  } catch (const Error& error) {
    log::debug("{} is shown as the debugger has it: {}", label().name, error.what());
    return nullptr;
  }

  NativeVariable variable_;
  uint64_t version_;
  std::optional<NodePtr> held_;  // nothing until it has been looked for
};

void use_users_name(Node::Label& label) {
  for (const GeneratedNames& names : from_all_packs(&Knowledge::generated_names)) {
    if (label.name.starts_with(names.users_prefix)) {
      label.name.erase(0, names.users_prefix.size());
    } else if (label.name.starts_with(names.own_prefix)) {
      label.group = Node::Group::kInternal;
    }
  }
}

// Those that pyext finds in registers, at the start of a function with no debug information.
Nodes argument_rows(const Reading& reading) {
  Nodes rows;
  if (!reading.frame.locals) return rows;
  for (const ShownVariable& each : *reading.frame.locals) {
    const auto find = [array = each.array](const Reading& later) -> ValueContent {
      return later.values().read_array(array);
    };
    rows.push_back(each.array ? value_node({each.name}, {find}, find(reading), reading)
                              : text_node(each.name, each.value));
  }
  return rows;
}

Nodes native_local_rows(const Reading& reading, size_t /*limit*/) {
  std::vector<NativeVariable> variables = reading.native.locals();
  if (variables.empty()) return argument_rows(reading);
  std::set<std::string> inner_names;
  for (NativeVariable& each : variables | std::views::reverse) {
    if (!inner_names.insert(each.name).second) each.name += fmt::format(" (line {})", each.line);
  }
  Nodes rows;
  for (NativeVariable& each : variables) {
    rows.push_back(native_node(std::move(each), reading));
    use_users_name(rows.back()->label());
  }
  make_names_differ(rows);
  return rows;
}

}  // namespace

NodePtr native_node(NativeVariable variable, const Reading& reading) {
  return std::make_shared<NativeNode>(std::move(variable), reading.version);
}

NodePtr native_locals_node() {
  return folder_node("Locals", native_local_rows);
}

std::string with_debuggers_names(const Reading& reading, const std::string& expression) {
  const auto all = from_all_packs(&Knowledge::generated_names);
  const auto names = std::ranges::find_if(all, [&](const GeneratedNames& each) {
    return reading.frame.site->symbol.starts_with(each.own_prefix);
  });
  if (names == all.end()) return expression;
  const std::vector<NativeVariable> locals = reading.native.locals();
  static const std::map<std::string_view, std::string_view> kOperators{
      {"and", "&&"}, {"or", "||"}, {"True", "1"}, {"False", "0"}};
  const bool has_operators = !parse_chain(expression) && !expression.starts_with("len(");
  std::string text;
  for (std::string_view rest = expression; !rest.empty();) {
    const bool is_quoted = rest.starts_with('"') || rest.starts_with('\'');
    const auto length =
        is_quoted
            ? bracketed_length(rest)
            : static_cast<size_t>(std::ranges::find_if_not(rest, is_name_character) - rest.begin());
    const std::string word(rest.substr(0, std::max<size_t>(length, 1)));
    const std::string renamed = std::string(names->users_prefix) + word;
    const bool is_member = text.ends_with('.') || text.ends_with("->");
    const auto local =
        is_member ? locals.end() : std::ranges::find(locals, renamed, &NativeVariable::name);
    // The debugger would compute with its address.
    if (has_operators && local != locals.end() && local->known &&
        !rest.substr(word.size()).starts_with('.'))
      throw Error("{} is a Python object, and here only C variables can be computed with.", word);
    const auto spelling = kOperators.find(word);
    text += local != locals.end()
                ? renamed
                : std::string(spelling == kOperators.end() ? word : spelling->second);
    rest.remove_prefix(word.size());
  }
  return text;
}

}  // namespace pyext::dap
