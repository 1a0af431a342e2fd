#include "control/breakpoint_table.h"

#include <algorithm>
#include <filesystem>
#include <functional>

#include "control/agent_channel.h"
#include "inspect/report/style.h"
#include "inspect/target/typed_location.h"
#include "support/environment.h"
#include "support/error.h"
#include "support/text.h"

namespace pyext::control {
namespace {

bool is_dotted_name(std::string_view text) {
  return !text.empty() && text.find_first_of(" :/()") == std::string_view::npos &&
         !text.ends_with(".py") && !parse_unsigned(text);
}

}  // namespace

PythonBreakpoint PythonBreakpoint::parse(std::string_view text) {
  const TypedLocation typed = TypedLocation::parse(text);
  if (contains(" " + typed.condition, " --temporary") ||
      contains(" " + typed.condition, " --log ") || contains(" " + typed.condition, " --ignore"))
    throw Error("put the options before the location.");
  PythonBreakpoint breakpoint{.condition = typed.condition};
  if (typed.line > 0 && !typed.file.empty()) {
    const std::filesystem::path file =
        std::filesystem::path(expand_home(typed.file)).lexically_normal();
    breakpoint.name = file.native().starts_with("..") ? std::filesystem::absolute(file) : file;
    breakpoint.line = typed.line;
  } else if (typed.file.empty() && is_dotted_name(typed.function)) {
    breakpoint.name = typed.function;
  } else {
    throw Error("\"{}\" is neither FILE:LINE nor MODULE.FUNCTION.", text);
  }
  return breakpoint;
}

std::string PythonBreakpoint::location() const {
  return line == 0 ? name : fmt::format("{}:{}", name, line);
}

std::string PythonBreakpoint::summary() const {
  std::string text = fmt::format("{:<3} {}", number, location());
  if (!condition.empty()) text += " if " + condition;
  if (place.empty()) text += impossible ? ": no code there" : ": pending";
  if (!place.empty()) text += ": at " + place;
  if (log) text += fmt::format(", logs \"{}\"", *log);
  if (!enabled) text += ", disabled";
  if (temporary) text += ", temporary";
  if (ignore > 0) text += fmt::format(", ignores {} more", ignore);
  return fmt::format("{}; hit {}", text, count_of(hits, "time"));
}

std::vector<PythonBreakpoint>& BreakpointTable::edit() {
  ++revision_;
  return breakpoints_;
}

int BreakpointTable::add(PythonBreakpoint breakpoint) {
  breakpoint.number = ++last_number_;
  edit().push_back(std::move(breakpoint));
  return last_number_;
}

PythonBreakpoint* BreakpointTable::find(int number) {
  const auto found = std::ranges::find(breakpoints_, number, &PythonBreakpoint::number);
  return found == breakpoints_.end() ? nullptr : &*found;
}

std::string BreakpointTable::follow(const std::vector<Breakpoint>& in_python_files) {
  std::erase_if(breakpoints_, [&](const PythonBreakpoint& each) {
    return each.stands_for != 0 &&
           std::ranges::count(in_python_files, each.stands_for, &Breakpoint::number) == 0;
  });
  std::string notice;
  for (const Breakpoint& each : in_python_files) {
    PythonBreakpoint parsed = PythonBreakpoint::parse(each.location);
    parsed.stands_for = each.number;
    parsed.temporary = each.temporary;
    if (std::ranges::count(breakpoints_, each.number, &PythonBreakpoint::stands_for) == 0)
      notice +=
          Style::plain(fmt::format("Python breakpoint {} at {}.", add(parsed), parsed.location())) +
          "\n";
    PythonBreakpoint& ours =
        *std::ranges::find(breakpoints_, each.number, &PythonBreakpoint::stands_for);
    ours.enabled = each.enabled && (!ours.temporary || ours.hits <= ours.ignored_by_debugger);
    if (std::exchange(ours.ignored_by_debugger, each.ignore) != each.ignore)
      ours.ignore = each.ignore;
    ours.condition = each.condition;
  }
  return notice;
}

std::string BreakpointTable::settings() const {
  std::string places;
  std::string logs;
  std::string hit_rules;
  for (const PythonBreakpoint& each : breakpoints_) {
    if (each.enabled)
      places += fmt::format("({},{},{},{}),", each.number, python_text(each.name), each.line,
                            python_text(each.condition));
    if (each.enabled && each.hit_rule != HitRule())
      hit_rules += fmt::format("{}:{},", each.number, each.hit_rule.settings());
    if (each.enabled && each.log)
      logs += fmt::format("{}:{},", each.number, python_text(*each.log));
  }
  std::string text = raises_.settings() + agent_watches_.settings();
  if (!places.empty()) text += fmt::format("'revision':{},'places':[{}],", revision_, places);
  if (!hit_rules.empty()) text += fmt::format("'hit_rules':{{{}}},", hit_rules);
  return logs.empty() ? text : text + fmt::format("'logs':{{{}}},", logs);
}

std::string BreakpointTable::on_bound(int number, const std::string& file, int line) {
  const std::string place = fmt::format("{}:{}", file, line);
  PythonBreakpoint* found = find(number);
  if (!found || found->is_entry || found->place == place) return "";
  if (line == 0) {
    found->impossible = true;
    if (found->is_in_editor) return "";
    return Style::plain(fmt::format(
               "Python breakpoint {} cannot be set: {} has no code at or after line {}.", number,
               file, found->line)) +
           "\n";
  }
  found->place = place;
  found->bound_line = line;
  if (found->line == 0 || line == found->line || found->is_in_editor) return "";
  return Style::plain(fmt::format("Python breakpoint {}: line {} has no code, so it is at {}.",
                                  number, found->line, place)) +
         "\n";
}

bool BreakpointTable::on_hit(int number, bool condition_failed) {
  PythonBreakpoint* found = find(number);
  if (!found || !found->enabled) return false;
  ++found->hits;
  if (found->is_entry) return std::erase_if(edit(), std::mem_fn(&PythonBreakpoint::is_entry)) > 0;
  if (found->ignore > 0 && !condition_failed) {
    --found->ignore;
    return false;
  }
  found->enabled = !found->temporary;
  if (found->temporary && found->stands_for == 0)
    std::erase_if(breakpoints_, [&](const auto& each) { return each.number == number; });
  return true;
}

std::string BreakpointTable::on_log(int number, bool condition_failed, const std::string& text) {
  if (!on_hit(number, condition_failed)) return "";
  if (condition_failed)
    return Style::plain(fmt::format("The condition of log point {} failed with {}", number, text)) +
           "\n";
  std::string lines;
  for (const std::string_view line : split(text, '\n')) lines += Style::plain(line) + "\n";
  return lines;
}

std::string BreakpointTable::never_bound(std::string_view why) const {
  std::string report;
  for (const PythonBreakpoint& each : breakpoints_) {
    if (!each.enabled || each.is_entry || each.impossible || !each.place.empty() || each.was_bound)
      continue;
    report += Style::plain(fmt::format("Python breakpoint {} ({}) never bound: {}.", each.number,
                                       each.location(), why)) +
              "\n";
  }
  return report;
}

void BreakpointTable::program_ended(bool process_goes_on) {
  for (PythonBreakpoint& each : breakpoints_) {
    each.was_bound = process_goes_on && (each.was_bound || !each.place.empty());
    each.place.clear();
    each.bound_line = 0;
  }
}

}  // namespace pyext::control
