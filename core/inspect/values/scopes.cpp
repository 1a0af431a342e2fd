#include "inspect/values/scopes.h"

#include <algorithm>

#include "inspect/cpython/code.h"
#include "inspect/cpython/dicts.h"
#include "inspect/cpython/generators.h"
#include "inspect/cpython/objects.h"
#include "inspect/stack/capture.h"
#include "inspect/stack/library_path.h"
#include "inspect/values/native_values.h"
#include "inspect/values/path.h"
#include "support/best_effort.h"
#include "support/interrupt.h"
#include "support/log.h"
#include "support/text.h"

namespace pyext {
namespace {

constexpr std::string_view kDecimalDigits = "0123456789";
constexpr size_t kMostChoices = 6;

// The "4182#7:", "#7:" or "0x7f3a5c01e0:" with which a path starts; empty if it has none.
std::string_view frame_prefix(std::string_view path) {
  if (const size_t end = path.find(':'); path.starts_with("0x") && end != std::string_view::npos) {
    const std::string_view rest = path.substr(end + 1);
    const bool is_prefix = parse_unsigned(path.substr(0, end), 16) &&
                           is_name(rest.substr(0, rest.find_first_of(".[]")));
    return is_prefix ? path.substr(0, end + 1) : std::string_view();
  }
  const size_t mark = path.find_first_not_of(kDecimalDigits);
  if (mark == std::string_view::npos || path[mark] != '#') return {};
  const size_t colon = path.find_first_not_of(kDecimalDigits, mark + 1);
  const bool is_prefix = colon != std::string_view::npos && colon > mark + 1 && path[colon] == ':';
  return is_prefix ? path.substr(0, colon + 1) : std::string_view();
}

// Likewise for an address.
std::string_view leading_address(std::string_view path) {
  const std::string_view start = path.substr(0, path.find_first_of(".["));
  return start.starts_with("0x") && parse_unsigned(start, 16) ? start : std::string_view();
}

cpython::Object variable_in(cpython::Types& types, const Scope& scope,
                            const std::string& name) try {
  if (!scope.frame) return cpython::Dict::of(types.python(), scope.globals).get(name);
  const auto variable = cpython::find_variable(types, *scope.frame, name);
  return variable && variable->scope != "builtin" ? variable->value : cpython::Object();
} catch (const UnsavedError&) {
  throw;
} catch (const Error& error) {
  log::trace("{} has no value for '{}': {}", scope.label, name, error.what());
  return {};
}

// The frame of a generator, a coroutine or a frame object.
cpython::Frame frame_within(cpython::Types& types, cpython::Object holder) {
  const cpython::Python& python = types.python();
  const cpython::Type& type = types.of(holder);
  Remote<cpython::FrameData> frame;
  if (type.derives_from("frame")) {
    frame = Remote<cpython::FrameData>(
        python.layout.minor < 11 ? Address(holder)
                                 : Address(python.read(holder, python.layout.holder.frame)));
  } else if (type.derives_from("generator") || type.derives_from("coroutine") ||
             type.derives_from("async_generator")) {
    frame = cpython::read_generator(python, holder).frame;
  }
  if (!frame) throw Error("the {} at {} has no frame.", type.name, hex(holder));
  const cpython::Object code = cpython::untagged(python.read(frame, python.layout.frame.code));
  return {frame, std::make_shared<cpython::Code>(cpython::read_code_object(python, code))};
}

cpython::Object variable_within(cpython::Types& types, cpython::Object holder,
                                const std::string& name) {
  const cpython::Frame frame = frame_within(types, holder);
  const auto variable = cpython::find_variable(types, frame, name);
  if (!variable) throw Error("{} has no variable '{}'.", frame.code->function, name);
  return variable->value;
}

// Empty if it has none, or is no module.
std::string file_of_module(cpython::Types& types, cpython::Object module) {
  if (!module || !types.of(module).derives_from("module")) return "";
  const cpython::Object file = types.own_attribute(module, "__file__");
  return file && types.of(file).derives_from("str") ? cpython::read_str(types.python(), file) : "";
}

}  // namespace

bool needs_scopes(std::string_view expression) {
  const std::string_view address = leading_address(expression);
  if (!address.empty() && expression.size() > address.size()) return true;
  for (size_t at = 0; at < expression.size(); ++at) {
    const bool starts = at == 0 || expression[at - 1] == '[';
    if (starts && !frame_prefix(expression.substr(at)).empty()) return true;
  }
  return false;
}

Scopes::Scopes(Stop& stop, int selected_thread, FindNear find_near)
    : values_(stop.values()), selected_thread_(selected_thread), find_near_(std::move(find_near)) {
  ProcessStacks stacks = stop.read_stacks({.selected_thread = selected_thread});
  std::ranges::stable_partition(
      stacks.threads, [&](const ThreadStack& thread) { return thread.tid == selected_thread; });
  for (const ThreadStack& thread : stacks.threads) {
    add_stack(thread, "Thread " + thread_label(thread.tid, thread.name), thread.tid,
              thread.tid == selected_thread);
  }
  for (const SuspendedStack& each : stacks.suspended)
    add_stack(each, fmt::format("Suspended {} \"{}\"", each.kind, each.name), 0, false);

  if (!values_.has_python()) return;
  const cpython::Python& python = values_.types().python();
  const cpython::Runtime runtime = cpython::read_runtime(python);
  if (!runtime.why_cut.empty())
    gaps_.push_back(fmt::format("Some threads may be missing: {}.", runtime.why_cut));
  if (stacks.threads.size() >= kMaxThreads)
    gaps_.push_back(fmt::format("pyext reads at most {} threads.", with_commas(kMaxThreads)));
  const bool is_snapshot = stop.process().target().saved_report() != nullptr;
  if (is_snapshot) gaps_.emplace_back("A snapshot has only the modules that have frames.");
  cpython::FrameReader reader(python);
  for (const cpython::Interpreter& interpreter : runtime.interpreters) {
    if (!is_snapshot)
      best_effort("read the list of modules", gaps_, [&] { add_modules(interpreter); });
    for (const cpython::ThreadInfo& thread : interpreter.threads) {
      if (const std::string why = reader.read(thread.address).why_cut; !why.empty())
        gaps_.push_back(fmt::format("A thread's outer frames cannot be read: {}.", why));
    }
  }
}

void Scopes::add_stack(const Stack& stack, const std::string& label, int tid, bool is_selected) {
  for (const Frame& frame : stack.frames) {
    if (!frame.python) continue;
    const std::string place = fmt::format("#{} {}", frame.number, frame.site->function);
    const std::string thread = is_selected ? "" : std::to_string(tid);
    const cpython::Python& python = values_.types().python();
    const bool is_library = library_path(frame.python->code->file).has_value();
    best_effort("read a frame", gaps_, [&] {
      scopes_.push_back({is_library ? Scope::Kind::kLibraryFrame : Scope::Kind::kOwnFrame,
                         frame.python,
                         python.read(frame.python->address, python.layout.frame.globals),
                         is_selected ? place : fmt::format("{} {}", label, place),
                         tid != 0 ? fmt::format("{}#{}:", thread, frame.number) : "", tid});
    });
  }
}

// No frame leads to the variables of an idle notebook or prompt, which are in a __main__ with no
// file. A library's modules are left out, as they lead to all of its code.
void Scopes::add_modules(const cpython::Interpreter& interpreter) {
  constexpr size_t kMostModules = 100'000;
  cpython::Types& types = values_.types();
  const cpython::Python& python = types.python();
  const cpython::Object modules =
      python.read(interpreter.address, python.layout.interpreter.modules);
  if (!modules) return;
  const auto all = cpython::Dict::of(python, modules);
  std::map<std::string, bool> is_library;  // by package, so that its many modules are not read
  for (const auto& [key, module] : all.items(kMostModules)) {
    check_interrupt();
    if (!types.of(key).derives_from("str")) continue;
    const std::string name = cpython::read_str(python, key);
    const auto [package, is_new] = is_library.try_emplace(name.substr(0, name.find('.')));
    if (is_new)
      package->second = library_path(file_of_module(types, all.get(package->first))).has_value();
    if (package->second || !types.of(module).derives_from("module")) continue;
    const std::string file = file_of_module(types, module);
    const cpython::Object globals = types.own_attribute(module, "__dict__");
    if (globals && (name == "__main__" || (file.starts_with('/') && is_own_file(file))))
      scopes_.push_back(
          {Scope::Kind::kOwnModule, nullptr, globals, "Module " + name, hex(module) + "."});
  }
}

const Scopes::Near& Scopes::near(const std::string& name) {
  const auto [entry, is_new] = near_.try_emplace(name);
  if (!is_new) return entry->second;
  try {
    if (const auto value = find_near_(name)) entry->second = {*value, true};
  } catch (const Error& error) {
    log::trace("'{}' is no Python object in the selected frame: {}", name, error.what());
    entry->second.is_taken = true;
  }
  return entry->second;
}

const std::vector<Scopes::Match>& Scopes::matches(const std::string& name) {
  const auto [entry, is_new] = matches_.try_emplace(name);
  std::vector<Match>& found = entry->second;
  using enum Scope::Kind;
  for (const Scope::Kind kind : {kOwnFrame, kOwnModule, kLibraryFrame}) {
    if (!is_new || !found.empty()) break;
    for (const Scope& scope : scopes_) {
      check_interrupt();
      if (scope.kind != kind || found.size() > kMostChoices) continue;
      const cpython::Object value = variable_in(values_.types(), scope, name);
      if (value && std::ranges::count(found, value, &Match::value) == 0)
        found.push_back({&scope, value});
    }
  }
  return found;
}

std::string Scopes::name_of(const Scope& scope, const cpython::Variable& variable, Reach reach) {
  const std::string& name = variable.name;
  if (!is_name(name)) return hex(variable.value);
  if (near(name).value == variable.value) return name;
  if (!near(name).is_taken && reach == Reach::kAllFrames) {
    const std::vector<Match>& found = matches(name);
    if (found.size() == 1 && found[0].value == variable.value) return name;
  }
  const bool is_visible = variable_in(values_.types(), scope, name) == variable.value;
  return is_visible && !scope.prefix.empty() ? scope.prefix + name : hex(variable.value);
}

std::optional<Scopes::Result> Scopes::start_of(std::string_view prefix, const std::string& name) {
  if (prefix.starts_with("0x")) {
    const Address holder(parse_unsigned(prefix.substr(0, prefix.size() - 1), 16).value_or(0));
    return Result{variable_within(values_.types(), cpython::Object(holder), name)};
  }
  if (!prefix.empty()) {
    const std::string own = std::to_string(selected_thread_) + "#";
    if (prefix.starts_with(own)) prefix.remove_prefix(own.size() - 1);
    const auto scope = std::ranges::find(scopes_, prefix, &Scope::prefix);
    if (scope == scopes_.end()) {
      throw Error("{} is no Python frame. `py-bt all` shows the threads and their frames' numbers.",
                  prefix.substr(0, prefix.size() - 1));
    }
    const auto variable = cpython::find_variable(values_.types(), *scope->frame, name);
    if (!variable) throw Error("{} has no variable '{}'.", scope->label, name);
    return Result{variable->value};
  }
  if (const cpython::Object value = near(name).value) return Result{value};
  const std::vector<Match>& found = matches(name);
  if (found.empty()) return std::nullopt;
  if (found.size() == 1) return Result{found[0].value, found[0].scope};
  std::vector<std::string> choices;
  choices.reserve(found.size());
  for (const auto& [scope, value] : found) {
    choices.push_back(fmt::format("{} ({})", name_of(*scope, {name, value}, Reach::kSelectedFrame),
                                  scope->frame ? scope->frame->code->function : scope->label));
  }
  throw Error("the selected frame has no variable '{}', and several others do, such as {}.", name,
              list_of(choices));
}

// A subscript may be a path itself, as in optimizer.state[model.weight].
std::string Scopes::key_in(const std::string& subscript) {
  const std::string_view rest = std::string_view(subscript).substr(frame_prefix(subscript).size());
  const std::string name(rest.substr(0, rest.find_first_of(".[")));
  const bool has_steps = name.size() < rest.size();
  const bool is_path = rest.size() < subscript.size() ||
                       (has_steps && !leading_address(rest).empty()) ||
                       (is_name(name) && (has_steps || (name != "None" && near(name).value)));
  const auto key = is_path ? evaluate(subscript) : std::nullopt;
  const auto* object = key ? std::get_if<cpython::Object>(&key->value) : nullptr;
  return object ? key_text(values_, *object) : subscript;
}

std::optional<Scopes::Result> Scopes::evaluate(std::string_view expression) {
  const std::string_view address = leading_address(expression);
  const std::string_view prefix = address.empty() ? frame_prefix(expression) : address;
  Path path =
      parse_path((address.empty() ? "" : "_") + std::string(expression.substr(prefix.size())));
  auto result = address.empty()
                    ? start_of(prefix, path.name)
                    : Result{value_at(values_, Address(parse_unsigned(address, 16).value_or(0)))};
  if (!result) return std::nullopt;
  if (!address.empty()) path.name = address;
  for (Step& step : path.steps) {
    if (!step.is_attribute) step.text = key_in(step.text);
  }
  result->value = follow(values_, std::move(result->value), path);
  return result;
}

}  // namespace pyext
