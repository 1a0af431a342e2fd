#include "inspect/cpython/variables.h"

#include <algorithm>

#include "inspect/cpython/arguments.h"
#include "inspect/cpython/dicts.h"
#include "inspect/cpython/objects.h"
#include "support/log.h"

namespace pyext::cpython {
namespace {

constexpr size_t kMostVariables = 65'536;

struct Slot {
  Object name;
  bool in_cell = false;
};

std::vector<Slot> slots_of(const Python& python, Object code) {
  const auto& layout = python.layout.code;
  std::vector<Slot> slots;
  const auto add = [&](Layout::ObjectField<Object> names, bool in_cell) {
    for (const Object name : sequence_items(python, python.read(code, names), kMostVariables)) {
      slots.push_back({name, in_cell});
    }
  };
  add(layout.names, false);
  if (!layout.kinds) {
    add(layout.cell_names, true);
    add(layout.free_names, true);
    return slots;
  }
  const std::string kinds = read_bytes(python, python.read(code, layout.kinds), slots.size());
  for (size_t i = 0; i < kinds.size(); ++i) {
    slots[i].in_cell = (static_cast<uint8_t>(kinds[i]) & layout.kinds_in_cells) != 0;
  }
  return slots;
}

// A damaged value is still a value: whoever prints it says what is wrong.
bool derives_from(Types& types, Object object, std::initializer_list<std::string_view> names) {
  try {
    const Type& type = types.of(object);
    return std::ranges::any_of(names, [&](auto name) { return type.derives_from(name); });
  } catch (const ReadError& error) {
    log::failure("read a variable's type", error);
    return false;
  }
}

// Up to 3.10 an argument that is in a cell has two slots, of which the first is then empty.
std::vector<Variable> in_slots(Types& types, const Frame& frame) {
  const Python& python = types.python();
  const std::vector<Slot> slots = slots_of(python, frame.code->address);
  const auto values = python.memory.read_array<Address>(
      python.layout.frame.variables.in(frame.address), slots.size());
  std::vector<Variable> variables;
  for (size_t i = 0; i < slots.size(); ++i) {
    Object value = untagged(values[i]);
    if (value && slots[i].in_cell && derives_from(types, value, {"cell"})) {
      value = python.read(value, python.layout.holder.cell);
    }
    std::string name = read_str(python, slots[i].name);
    const auto earlier =
        slots[i].in_cell ? std::ranges::find(variables, name, &Variable::name) : variables.end();
    if (earlier == variables.end()) {
      variables.push_back({std::move(name), value});
    } else if (!earlier->value) {
      earlier->value = value;
    }
  }
  return variables;
}

// Null for a function, and for a mapping that is no dict.
Object namespace_of(const Python& python, const Frame& frame) {
  const Layout& layout = python.layout;
  const auto flags = static_cast<uint64_t>(python.read(frame.code->address, layout.code.flags));
  const Object locals = python.read(frame.address, layout.frame.locals);
  const bool usable = !(flags & layout.code.optimized) && locals &&
                      has_type_flag(python, locals, layout.type_flag.is_dict);
  return usable ? locals : Object();
}

// `is_wanted` is asked only about the names in a namespace.
Variables locals_where(Types& types, const Frame& frame,
                       const std::function<bool(const Variable&)>& is_wanted) {
  std::vector<Variable> variables = in_slots(types, frame);
  std::erase_if(variables, [](const Variable& variable) { return !variable.value; });
  const Object names = namespace_of(types.python(), frame);
  if (!names) return {std::move(variables)};
  const Variables named = read_namespace(types.python(), names);
  std::ranges::copy_if(named.found, std::back_inserter(variables), is_wanted);
  return {std::move(variables), named.names_not_read};
}

}  // namespace

Variables read_namespace(const Python& python, Object dict) {
  const Items items = Dict::of(python, dict).read(kMostVariables);
  Variables variables{{}, items.total - items.found.size()};
  for (const auto& [key, value] : items.found) {
    if (has_type_flag(python, key, python.layout.type_flag.is_str))
      variables.found.push_back({read_str(python, key), value});
  }
  return variables;
}

bool has_namespace(const Python& python, const Frame& frame) {
  return static_cast<bool>(namespace_of(python, frame));
}

Variables read_all_locals(Types& types, const Frame& frame) {
  return locals_where(types, frame, [](const Variable&) { return true; });
}

Variables read_locals(Types& types, const Frame& frame) {
  return locals_where(types, frame, [&](const Variable& each) {
    return !(each.name.starts_with("__") && each.name.ends_with("__")) &&
           !derives_from(types, each.value,
                         {"module", "type", "function", "builtin_function_or_method"});
  });
}

std::vector<Variable> read_closure(Types& types, Object function) {
  const Python& python = types.python();
  const Object closure = types.own_attribute(function, "__closure__");
  if (!closure) return {};
  const std::vector<Object> cells = sequence_items(python, closure, kMostVariables);
  // In every release, these are the last of a code object's variables.
  const std::vector<Slot> slots =
      slots_of(python, python.read(function, python.layout.function.code));
  if (slots.size() < cells.size()) throw ReadError(function, "a function with too many cells");
  std::vector<Variable> variables;
  variables.reserve(cells.size());
  for (const Slot& slot : std::span(slots).last(cells.size())) {
    const Object value = python.read(cells[variables.size()], python.layout.holder.cell);
    variables.push_back({read_str(python, slot.name), value});
  }
  return variables;
}

std::optional<Variable> find_variable(Types& types, const Frame& frame, std::string_view name) {
  const Python& python = types.python();
  const Object locals = namespace_of(python, frame);
  for (Variable& variable : in_slots(types, frame)) {
    if (variable.name != name) continue;
    if (variable.value) return std::move(variable);
    if (!locals) throw Error("the local variable '{}' has no value at this point.", name);
  }
  const Object globals = python.read(frame.address, python.layout.frame.globals);
  const Object builtins = python.read(frame.address, python.layout.frame.builtins);
  for (const auto& [dict, scope] : {std::pair(locals == globals ? Object() : locals, "local"),
                                    std::pair(globals, "global"), std::pair(builtins, "builtin")}) {
    if (!dict || !has_type_flag(python, dict, python.layout.type_flag.is_dict)) continue;
    if (const Object value = Dict::of(python, dict).get(name)) {
      return Variable{std::string(name), value, scope};
    }
  }
  return std::nullopt;
}

Object first_argument(Types& types, const Frame& frame) {
  const Python& python = types.python();
  if (python.read(frame.code->address, python.layout.code.argument_count) == 0) return {};
  const Object value =
      untagged(python.memory.read<Address>(python.layout.frame.variables.in(frame.address)));
  if (value && !derives_from(types, value, {"cell"})) return value;
  return in_slots(types, frame).front().value;
}

Object find_self(Types& types, const Frame& frame) {
  const Python& python = types.python();
  const Object code = frame.code->address;
  if (python.read(code, python.layout.code.argument_count) == 0) return {};
  const auto first = sequence_items(python, python.read(code, python.layout.code.names), 1);
  if (first.empty() || !str_equals(python, first[0], "self")) return {};
  return in_slots(types, frame).front().value;
}

}  // namespace pyext::cpython
