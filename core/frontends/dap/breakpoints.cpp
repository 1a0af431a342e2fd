#include "frontends/dap/breakpoints.h"

#include <filesystem>

#include "control/throw_watches.h"
#include "frontends/commands/groups.h"
#include "frontends/dap/generated_sources.h"
#include "frontends/dap/hit_frame.h"
#include "inspect/diagnose/source_kinds.h"
#include "support/log.h"
#include "support/text.h"

namespace pyext::dap {
namespace {

using control::PythonBreakpoint;
using control::RaiseWatch;

bool is_python_source(const std::string& path) {
  const std::string extension = std::filesystem::path(path).extension();
  if (extension == ".py" || extension == ".pyw") return true;
  const std::string start = read_file(path, 200).value_or("");
  return start.starts_with("#!") && contains(start.substr(0, start.find('\n')), "python");
}

// An editor sends the breakpoints of all its files, in whatever language.
bool is_native_source(const std::string& path) {
  constexpr std::string_view kExtensions =
      " .c .C .cc .cp .cpp .cxx .c++ .cppm .ixx .h .H .hh .hpp .hxx .h++ .inc .inl .ipp .tcc .tpp "
      ".def .in .src .cu .cuh .hip .f .F .f77 .f90 .F90 .f95 .f03 .for .go .zig .d .nim .m .mm .s "
      ".S .asm ";
  const std::string extension = std::filesystem::path(path).extension();
  return path.starts_with('/') &&
         (extension.empty() || contains(kExtensions, " " + extension + " ") ||
          diagnose::language_of(path));
}

std::string text_argument(const Json& arguments, const char* name) {
  return std::string(trim(optional_argument<std::string>(arguments, name).value_or("")));
}

// Each with its pattern.
std::vector<std::pair<std::string, std::string>> filters_in(const Json& arguments) {
  std::vector<std::pair<std::string, std::string>> filters;
  for (const std::string& id : argument<std::vector<std::string>>(arguments, "filters"))
    filters.emplace_back(id, "");
  for (const Json& each :
       optional_argument<Json::array_t>(arguments, "filterOptions").value_or(Json::array_t()))
    filters.emplace_back(argument<std::string>(each, "filterId"), text_argument(each, "condition"));
  return filters;
}

void tell_agent(Context& context) {
  control::Controller& controller = context.controller();
  controller.change_and_arm([&] { context.print(controller.python().changed(context.host())); },
                            context.host());
}

// The commands take no numbers to mean all, and the console may have removed some already.
template <class Table>
void remove_watches(Table& table, std::vector<int>& numbers) {
  for (const int number : std::exchange(numbers, {})) {
    try {
      table.remove({number});
    } catch (const Error& error) {
      log::failure("remove an exception filter", error);
    }
  }
}

}  // namespace

Json Breakpoints::exception_filters() {
  const auto filter = [](const char* id, const char* label, const char* description, bool is_on) {
    return Json{{"filter", id},
                {"label", label},
                {"description", description},
                {"default", is_on},
                {"supportsCondition", true},
                {"conditionDescription", "A type, or a part of the message. * and ? are wild."}};
  };
  return {filter("raised", "Raised Python exceptions",
                 "Stop where a Python exception is raised, also if it is caught later.", false),
          filter("uncaught", "Uncaught Python exceptions",
                 "Stop at a Python exception that ends a thread or the program.", true),
          filter("throw", "C++ throws and Rust panics",
                 "Stop where one is thrown, also if it is caught later.", false)};
}

Json Breakpoints::set_in_source(const Json& arguments) {
  const auto file = optional_argument<std::string>(argument<Json>(arguments, "source"), "path");
  if (!file || file->empty()) throw Error("a breakpoint needs a file. Save this source first.");
  std::vector<Wanted> wanted;
  for (const Json& each :
       optional_argument<Json::array_t>(arguments, "breakpoints").value_or(Json::array_t())) {
    wanted.push_back(
        {*file,
         services_.sources.program_line(std::min(argument<int>(each, "line"), INT32_MAX - 1)), "",
         text_argument(each, "condition"), text_argument(each, "hitCondition"),
         text_argument(each, "logMessage")});
  }
  return replace(*file, wanted);
}

Json Breakpoints::set_functions(const Json& arguments) {
  std::vector<Wanted> wanted;
  for (const Json& each : argument<Json::array_t>(arguments, "breakpoints")) {
    wanted.push_back({"", 0, text_argument(each, "name"), text_argument(each, "condition"),
                      text_argument(each, "hitCondition"), ""});
  }
  return replace("", wanted);
}

// Those that have not changed keep their counts.
Json Breakpoints::replace(const std::string& file, const std::vector<Wanted>& wanted) {
  std::list<Entry> old;
  for (auto each = entries_.begin(); each != entries_.end();) {
    const auto entry = each++;
    if (entry->wanted.file == file) old.splice(old.end(), entries_, entry);
  }
  std::vector<Entry*> now;
  std::vector<Entry*> added;
  for (const Wanted& each : wanted) {
    if (const auto kept = std::ranges::find(old, each, &Entry::wanted); kept != old.end()) {
      entries_.splice(entries_.end(), old, kept);
    } else {
      added.push_back(&entries_.emplace_back(Entry{.wanted = each, .id = ++last_id_}));
    }
    now.push_back(&entries_.back());
  }
  for (Entry* entry : added) entry->attempt([&] { check(*entry); });
  const bool is_python = file.empty() || is_python_source(file);
  if (is_python) change_in_python(old, added);
  // The debugger sends events for these, which cannot be within a turn.
  for (const Entry& gone : old) {
    for (const int number : gone.natives) services_.driver.remove_breakpoint(number);
  }
  for (Entry* entry : added) {
    if (file.empty() || !is_python) entry->attempt([&] { add_to_debugger(*entry); });
  }

  Json described = Json::array();
  services_.with_context([&](Context& context) {
    for (Entry* entry : now) {
      update(*entry, context.controller(), true);
      entry->is_announced = true;
      described.push_back(describe(*entry));
    }
  });
  return {{"breakpoints", described}};
}

void Breakpoints::Entry::attempt(const std::function<void()>& step) {
  try {
    if (!has_failed) step();
  } catch (const Error& error) {
    has_failed = true;
    message = error.what();
  }
}

void Breakpoints::check(Entry& entry) const {
  const Wanted& wanted = entry.wanted;
  if (!refusal_.empty()) throw Error(refusal_);
  if (wanted.function.empty() && wanted.line < 1) throw Error("There is no such place.");
  if (!wanted.file.empty() && !is_python_source(wanted.file) && !is_native_source(wanted.file))
    throw Error("pyext does not debug this kind of file.");
  entry.hit_rule = control::HitRule::parse(wanted.hit_condition);
}

void Breakpoints::change_in_python(const std::list<Entry>& removed,
                                   const std::vector<Entry*>& added) {
  services_.with_context([&](Context& context) {
    control::BreakpointTable& table = context.controller().python().breakpoints();
    const std::string before = table.settings();
    for (const Entry& gone : removed)
      std::erase_if(table.edit(), [&](const auto& each) { return each.number == gone.python; });
    for (Entry* entry : added) {
      entry->attempt([&] {
        if (!entry->wanted.file.empty()) require_live_python(context);
        add_to_python(*entry, table);
      });
    }
    if (table.settings() != before) tell_agent(context);
  });
}

void Breakpoints::add_to_python(Entry& entry, control::BreakpointTable& table) const {
  const Wanted& wanted = entry.wanted;
  if (wanted.function.find_first_of(" :/()<") != std::string::npos) return;  // It is a native one.
  PythonBreakpoint breakpoint{
      .name = wanted.file.empty() ? wanted.function : services_.sources.to_program(wanted.file),
      .line = wanted.line,
      .condition = wanted.condition,
      .hit_rule = entry.hit_rule,
      .is_in_editor = true};
  if (!wanted.log_message.empty()) breakpoint.log = wanted.log_message;
  entry.python = table.add(std::move(breakpoint));
  entry.message = "It binds when this code first runs.";
}

void Breakpoints::add_to_debugger(Entry& entry) const {
  const Wanted& wanted = entry.wanted;
  GeneratedPlace place = find_generated_place(wanted.file, wanted.line);
  entry.is_translated = !place.code.lines.empty();
  entry.line = place.code.source_line;
  if (!entry.is_translated) place = {wanted.file, {0, {wanted.line}}};
  const builds::Language* language = diagnose::language_of(wanted.file);
  if (language && language->translation && !wanted.condition.empty()) entry.problem.emplace();
  for (const int line : place.code.lines) {
    entry.natives.push_back(
        services_.driver.add_breakpoint({services_.sources.to_program(place.file), line,
                                         wanted.function, entry.problem ? "" : wanted.condition}));
  }
  if (entry.python == 0) entry.message = "It binds when a library with this code is loaded.";
}

void Breakpoints::break_at_entry(const std::vector<std::string>& files) {
  services_.with_context([&](Context& context) {
    control::BreakpointTable& table = context.controller().python().breakpoints();
    for (const std::string& file : files)
      entry_.push_back(table.add({.name = file, .line = 1, .is_entry = true}));
    tell_agent(context);
  });
}

bool Breakpoints::update(Entry& entry, control::Controller& controller, bool libraries_changed) {
  if (entry.is_bound || entry.has_failed) return false;
  const std::vector<PythonBreakpoint>& all = controller.python().breakpoints().all();
  if (const auto found = std::ranges::find(all, entry.python, &PythonBreakpoint::number);
      found != all.end() && (found->impossible || found->bound_line != 0)) {
    entry.has_failed = found->impossible;
    entry.is_bound = !found->impossible;
    entry.line = found->bound_line;
    entry.message = found->impossible ? "The file has no code at or after this line." : "";
    return true;
  }
  if (entry.natives.empty() || !libraries_changed) return false;
  const Binding binding = services_.driver.binding(entry.natives.front());
  if (!binding.is_bound) return false;
  entry.is_bound = true;
  if (!entry.is_translated) entry.line = binding.line;
  entry.message =
      binding.problem.empty() ? "" : "It stops without its condition: " + binding.problem;
  return true;
}

Json Breakpoints::describe(const Entry& entry) const {
  Json described{{"id", entry.id}, {"verified", entry.is_bound}};
  if (const int line = entry.line != 0 ? entry.line : entry.wanted.line;
      !entry.wanted.file.empty() && line > 0)
    described["line"] = services_.sources.editor_line(line);
  if (!entry.is_bound) described["reason"] = entry.has_failed ? "failed" : "pending";
  if (!entry.message.empty()) described["message"] = printable(entry.message);
  return described;
}

void Breakpoints::announce(const Entry& entry) {
  services_.link.send(
      event("breakpoint", {{"reason", "changed"}, {"breakpoint", describe(entry)}}));
}

void Breakpoints::announce_bound(control::Controller& controller, bool libraries_changed) {
  for (Entry& entry : entries_) {
    if (entry.is_announced && update(entry, controller, libraries_changed)) announce(entry);
  }
}

bool Breakpoints::has_unbound_native() const {
  return std::ranges::any_of(entries_, is_unbound_native);
}

void Breakpoints::explain_unbound(Context& context) {
  announce_bound(context.controller(), true);
  std::vector<Entry*> unbound;
  std::vector<std::string> locations;
  for (Entry& entry : entries_) {
    if (!is_unbound_native(entry)) continue;
    const Wanted& wanted = entry.wanted;
    unbound.push_back(&entry);
    locations.push_back(
        wanted.file.empty()
            ? wanted.function
            : fmt::format("{}:{}", services_.sources.to_program(wanted.file), wanted.line));
  }
  const auto reasons = context.controller().reasons_not_to_bind(locations, context.host());
  for (size_t i = 0; i < unbound.size(); ++i) {
    const std::optional<diagnose::Reason>& reason = reasons[i];
    if (!reason) continue;
    std::string message = fmt::format("{} To mend it: {}", reason->cause, reason->remedy);
    if (unbound[i]->python != 0) message.insert(0, "No Python function of this name has run. ");
    unbound[i]->is_explained = true;
    if (std::exchange(unbound[i]->message, message) != message) announce(*unbound[i]);
  }
}

void Breakpoints::print_unbound() {
  for (const Entry& entry : entries_) {
    if (!is_unbound_native(entry) || !entry.is_explained) continue;
    const Wanted& wanted = entry.wanted;
    const std::string place = wanted.file.empty()
                                  ? wanted.function
                                  : fmt::format("{}:{}", base_name(wanted.file), wanted.line);
    services_.print(
        printable(fmt::format("The breakpoint at {} never bound. {}", place, entry.message)) +
        "\n");
  }
}

std::string Breakpoints::problem_of_native(int number) const {
  const auto found = std::ranges::find_if(entries_, holding(number));
  if (found == entries_.end() || found->wanted.condition.empty()) return "";
  return found->problem ? *found->problem : services_.driver.binding(number).problem;
}

bool Breakpoints::on_native_hit(int number) {
  const auto entry = std::ranges::find_if(entries_, holding(number));
  if (entry == entries_.end()) return true;
  try {
    if (entry->problem && !is_true_at_hit(entry->wanted.condition, services_)) return false;
  } catch (const Error& error) {
    entry->problem = error.what();
    return true;
  }
  if (!entry->hit_rule.allows(++entry->native_hits)) return false;
  if (entry->wanted.log_message.empty()) return true;
  const std::string text = fill_log_message(entry->wanted.log_message, services_);
  services_.print(printable(text) + "\n");
  return false;
}

std::optional<int> Breakpoints::id_of_native(int number) const {
  const auto found = std::ranges::find_if(entries_, holding(number));
  return found == entries_.end() ? std::nullopt : std::optional(found->id);
}

std::optional<int> Breakpoints::id_of_python(int number) const {
  const auto found = std::ranges::find(entries_, number, &Entry::python);
  return found == entries_.end() ? std::nullopt : std::optional(found->id);
}

Json Breakpoints::set_exceptions(const Json& arguments) {
  const auto filters = filters_in(arguments);

  Json described = Json::array();
  services_.with_context([&](Context& context) {
    control::RaiseTable& raises = context.controller().python().breakpoints().raises();
    control::Patterns& throws = context.controller().watches<control::ThrowWatches>().patterns();
    const RaiseWatch::When raised = context.controller().requests().steps_into_libraries
                                        ? RaiseWatch::When::kRaised
                                        : RaiseWatch::When::kInOwnCode;
    const bool had_any = !raise_watches_.empty() || !throw_watches_.empty();
    remove_watches(raises, raise_watches_);
    remove_watches(throws, throw_watches_);
    for (const auto& [id, pattern] : filters) {
      Json& result = described.emplace_back(Json{{"verified", true}});
      try {
        if (!refusal_.empty()) throw Error(refusal_);
        if (id == "throw") {
          throw_watches_.push_back(throws.add(pattern));
          continue;
        }
        if (id != "raised" && id != "uncaught")
          throw Error("The filters are raised, uncaught and throw.");
        require_live_python(context);
        raise_watches_.push_back(raises.add(
            {.pattern = pattern, .when = id == "raised" ? raised : RaiseWatch::When::kUncaught}));
      } catch (const Error& error) {
        result = {{"verified", false}, {"message", printable(error.what())}};
      }
    }
    if (had_any || !raise_watches_.empty() || !throw_watches_.empty()) tell_agent(context);
  });
  return {{"breakpoints", described}};
}

}  // namespace pyext::dap
