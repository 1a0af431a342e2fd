#include "inspect/diagnose/crashes/api_call.h"

#include <algorithm>
#include <array>
#include <ranges>

#include "inspect/diagnose/evidence.h"
#include "support/text.h"

namespace pyext::diagnose {
namespace {

constexpr auto kApiPrefixes = std::to_array<std::string_view>({"Py", "_Py"});

bool is_own_code(const Frame& frame) {
  return frame.site->glue.empty() && !is_runtime_frame(frame) && !is_inline_helper(*frame.site) &&
         !frame.site->signal_trampoline;
}

// Those up to the next one of the interpreter. A C library's function may be among them.
std::span<const Frame> outside_python(std::span<const Frame> frames) {
  return {frames.begin(), std::ranges::find_if(frames, [](const Frame& frame) {
            return is_python(frame) || is_interpreter_frame(frame);
          })};
}

// Glue whose function's name would tell a user nothing.
bool is_plain_glue(const Site& site) {
  return !site.glue.empty() && !contains(site.function, "::");
}

// The entry's own name is lost in a tail call, and a stripped interpreter has none for rare paths.
// The calling instruction knows better.
std::string function_called(Process& process, const Frame& entry, std::span<const Frame> outer) {
  const auto target = outer.empty()
                          ? std::nullopt
                          : process.architecture().call_target(process.memory(), outer.front().pc);
  Library* library = target ? process.libraries().at(*target) : nullptr;
  if (target && library && library->binary()) {
    const std::array address{library->link_address(*target)};
    const std::string_view name = library->binary()->functions_at(address).front().name;
    if (starts_with_any(name, kApiPrefixes)) return std::string(name);
  }
  return starts_with_any(entry.site->function, kApiPrefixes) ? entry.site->function : "";
}

ApiCall call_from(Process& process, const Frame& entry, std::span<const Frame> outer) {
  return {&entry, responsible_frame(outer), function_called(process, entry, outer)};
}

}  // namespace

const Frame* responsible_frame(std::span<const Frame> frames) {
  const auto outside = outside_python(frames);
  const auto own = std::ranges::find_if(outside, is_own_code);
  if (own == outside.end()) {
    const auto glue = std::ranges::find_if(outside, [](const Frame& frame) {
      return !is_runtime_frame(frame) && !(frame.site->inlined && is_inline_helper(*frame.site));
    });
    return glue == outside.end() ? nullptr : &*glue;
  }
  // What was inlined is mostly a helper or a guard.
  const Frame* outermost = &*own;
  for (auto frame = own; frame != outside.end() && frame->sp == own->sp; ++frame) {
    if (is_own_code(*frame)) outermost = &*frame;
  }
  return outermost;
}

std::string name_of_code(const Frame& frame) {
  const Site& site = *frame.site;
  return is_plain_glue(site) ? fmt::format("a call through {}", site.glue)
                             : place_and_library(site);
}

void add_code_facts(const Frame& frame, Finding& finding) {
  if (!frame.site->function.empty()) finding.facts["function"] = frame.site->function;
  if (!frame.site->module.empty()) finding.facts["library"] = frame.site->module;
}

void add_python_line(const Incident& incident, Finding& finding) {
  if (const Frame* frame = innermost_python(incident.thread))
    finding.evidence.push_back(fmt::format("Python was in {}.", place_of(*frame->site)));
}

std::string ApiCall::text(std::string_view nobody) const {
  return fmt::format("{} {} {}", caller ? name_of_code(*caller) : std::string(nobody),
                     caller && is_plain_glue(*caller->site) ? "reached" : "called",
                     function.empty() ? "Python's C API" : function);
}

void ApiCall::add_facts(Finding& finding) const {
  if (caller) add_code_facts(*caller, finding);
  if (!function.empty()) finding.facts["api"] = function;
}

std::optional<ApiCall> innermost_api_call(Process& process, std::span<const Frame> frames) {
  const auto first = std::ranges::find_if_not(frames, is_runtime_frame);
  const auto end = std::find_if_not(first, frames.end(), is_interpreter_frame);
  if (end == first || end == frames.end() || is_python(*end)) return std::nullopt;
  return call_from(process, *(end - 1), {end, frames.end()});
}

std::optional<ApiCall> outermost_api_call(Process& process, std::span<const Frame> frames) {
  const auto last = std::ranges::find_if(frames | std::views::reverse, is_interpreter_frame);
  if (last == frames.rend()) return std::nullopt;
  return call_from(process, *last, {last.base(), frames.end()});
}

}  // namespace pyext::diagnose
