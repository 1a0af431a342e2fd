#include "control/call_resolver.h"

#include <algorithm>

#include "control/agent_channel.h"
#include "inspect/cpython/objects.h"
#include "support/log.h"
#include "support/text.h"

namespace pyext::control {
namespace {

using cpython::Object;

constexpr int kDeepestWrapper = 8;

// What follows the object header in each of CPython's descriptors, from 3.7 to 3.15.
struct DescriptorObject {
  Object owner;
  Object name;
  Object qualified_name;
  Address definition;
  Address wrapped_slot;  // only in a slot wrapper
};
// The start of a PyGetSetDef.
struct AccessorDefinition {
  Address name;
  Address get;
  Address set;
};

// PyTypeObject is public, and has these slots in this order in every release.
uint64_t call_slot(const cpython::Layout& layout) {
  return static_cast<uint64_t>(layout.slot.hash.offset) + kWord;
}
uint64_t new_slot(const cpython::Layout& layout) {
  return static_cast<uint64_t>(layout.slot.bind.offset) + (5 * kWord);
}

bool is_pythons_own(const Library& library, const Library* interpreter) {
  return &library == interpreter || library.is_c_runtime() || library.path() == kVdsoName ||
         cpython::is_named_python(library) || contains(library.path(), "/lib-dynload/");
}

}  // namespace

void CallResolver::resolve(Object value, std::string_view operation) try {
  depth_ = 0;
  log::debug("the next instruction may use {} for {}", hex(value), operation);
  needs_lines_ = operation.starts_with("get ") || operation.starts_with("set ");
  if (needs_lines_) {
    follow_attribute(value, operation.substr(0, 3), operation.substr(4));
  } else if (operation == "call") {
    follow(value);
  } else {
    for (const std::string_view name : split(operation, ' '))
      follow(types().class_attribute(types().of(value).address, name), value, name);
  }
} catch (const ReadError& error) {
  log::failure("follow an operand, which may be stale", error);
}

std::vector<std::pair<Object, const cpython::Type*>> CallResolver::arguments(Object self) {
  std::vector<Object> objects = caller_.operands;
  if (self) objects.insert(objects.begin(), self);
  std::vector<std::pair<Object, const cpython::Type*>> alive;
  for (const Object each : objects) {
    try {
      alive.emplace_back(each, &types().of(each));
    } catch (const ReadError& error) {
      log::trace("an operand is stale: {}", error.what());
    }
  }
  return alive;
}

void CallResolver::follow_attribute(Object value, std::string_view operation,
                                    std::string_view name) {
  const Object descriptor = types().class_attribute(types().of(value).address, name);
  if (!descriptor) return;
  const cpython::Type& type = types().of(descriptor);
  if (type.derives_from("property")) {
    follow(types().own_attribute(descriptor, operation == "get" ? "fget" : "fset"), value);
  } else if (type.name == "getset_descriptor") {
    const auto accessors = memory().read<AccessorDefinition>(
        cpython::read_body<DescriptorObject>(python(), descriptor).definition);
    stop_behind(operation == "get" ? accessors.get : accessors.set);
  }
}

void CallResolver::follow(Object callable, Object self, std::string_view name) {
  if (!callable || depth_ == kDeepestWrapper) return;
  const cpython::Layout& layout = python().layout;
  const cpython::Type& type = types().of(callable);
  const auto method_at = [&](Address definition, Object bound) {
    const std::string own_name = memory().read_string(memory().read<Address>(definition), 256);
    const auto function = memory().read<Address>(definition + layout.builtin.function_offset);
    ask_packs({callable, type, bound, own_name, function});
  };
  ++depth_;
  if (type.name == "method") {
    follow(python().read(callable, layout.method.function),
           python().read(callable, layout.method.self), name);
  } else if (type.name == "instancemethod" || type.name == "staticmethod" ||
             type.name == "functools.partial") {
    follow(cpython::read_body<Object>(python(), callable), self, name);
  } else if (type.derives_from("builtin_function_or_method")) {
    method_at(python().read(callable, layout.builtin.definition), self);
  } else if (type.name == "method_descriptor") {
    method_at(cpython::read_body<DescriptorObject>(python(), callable).definition, self);
  } else if (type.name == "wrapper_descriptor") {
    ask_packs({callable, type, self, name,
               cpython::read_body<DescriptorObject>(python(), callable).wrapped_slot});
  } else if (cpython::has_type_flag(python(), callable, layout.type_flag.is_type)) {
    follow_class(callable);
  } else {
    ask_packs({callable, type, self, name});
  }
  --depth_;
}

// A binding library has a tp_new of its own, and the user's constructor is behind __init__.
void CallResolver::follow_class(Object type) {
  const size_t before = entries_.size() + callbacks_.size();
  const Object initializer = types().class_attribute(type, "__init__");
  follow(initializer, {}, "__init__");
  const Address make = word(type + new_slot(python().layout));
  const bool has_own_initializer =
      entries_.size() + callbacks_.size() > before ||
      (initializer && types().of(initializer).name != "wrapper_descriptor");
  if (has_own_initializer) {
    stop_behind(make);
  } else {
    ask_packs({type, types().of(type), {}, "__new__", make});
  }
}

void CallResolver::ask_packs(PythonCall call) {
  call.library = stop_.process().libraries().at(call.function);
  for (const StepRules* rules : step_rules()) {
    if (rules->resolve && rules->resolve(*this, call)) return;
  }
  if (!call.function) {
    follow(types().class_attribute(call.type.address, "__call__"), call.callee, "__call__");
    return;
  }
  const CodeMap::Function* function = code_.function_starting_at(call.function);
  if (!function || is_pythons_own(*function->library, code_.interpreter())) return;
  if (function->site.glue.empty()) {
    stop_at(call.function);
  } else {
    stop_behind(call.function);
  }
}

bool CallResolver::stop_behind(Address wrapper) {
  Goals goals;
  search_calls(code_, {&wrapper, 1}, goals);
  entries_.insert(goals.entries.begin(), goals.entries.end());
  return !goals.entries.empty();
}

bool CallResolver::stop_at(Address function) {
  const CodeMap::Function* found = code_.function_starting_at(function);
  if (!found || code_.is_glue_library(found->site.module)) return false;
  log::debug("a call may go to {} at {}", found->site.function, hex(function));
  if (stop_behind(function) || needs_lines_) return true;
  // With lines and none of the user's, as in a generated accessor, there is nothing to see.
  if (code_.has_lines(*found) && code_.is_all_library_source(*found)) return true;
  // Without lines, only a name can lead from a wrapper to its function.
  const CodeMap::Function* inner = found;
  if (!code_.is_users(found->site)) {
    for (const CodeMap::Function* callee : callees_of(code_, *found).functions) {
      const std::string& name = callee->site.function;
      if (!name.empty() && found->site.function.ends_with(name) &&
          callee->library == found->library && code_.is_users(callee->site))
        inner = callee;
    }
  }
  entries_.insert(code_.after_prologue(*inner));
  return true;
}

void CallResolver::stop_at_pointer(Address function) {
  if (!stop_at(function) && memory().try_read<char>(function)) entries_.insert(function);
}

void CallResolver::ask_again_at(Address function, Callback callback) {
  if (!needs_lines_) callbacks_[function] = std::move(callback);
}

std::string call_settings(Stop& stop) {
  const cpython::Layout& layout = stop.values().types().python().layout;
  std::string libraries;
  for (const Library& library : stop.process().libraries().all()) {
    if (library.is_loaded() && !is_pythons_own(library, stop.installation().library))
      libraries +=
          fmt::format("({},{}),", library.range().start.value(), library.range().end.value());
  }
  std::string types;
  for (const std::string_view name : from_step_rules(&StepRules::native_types))
    types += python_text(name) + ",";
  return fmt::format(
      "{{'libraries':[{}],'types':[{}],'offsets':{{'frame_data':{},'variables':{},'name':{},"
      "'flags':{},'base':{},'call':{},'is_type':{},'is_heap_type':{}}}}}",
      libraries, types, layout.holder.frame ? layout.holder.frame.offset : 0,
      layout.frame.variables.offset, layout.type.name.offset, layout.type.flags.offset,
      layout.type.base.offset, call_slot(layout), layout.type_flag.is_type, layout.type_flag.heap);
}

}  // namespace pyext::control
