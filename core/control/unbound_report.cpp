#include "control/unbound_report.h"

#include "control/arrivals.h"
#include "inspect/diagnose/unbound.h"
#include "support/best_effort.h"

namespace pyext::control {
namespace {

std::vector<diagnose::LoadedFile> loaded_files(const std::set<std::string>& seen, Host& host) {
  std::vector<diagnose::LoadedFile> files;
  if (host.has_process()) {
    for (const Arrival& each : Arrivals::present(host.stop().process())) {
      const bool replaced = !each.library->has_file() || each.library->binary()->elf().is_deleted();
      files.push_back({std::string(each.library->path()), replaced});
    }
  }
  for (const std::string& path : seen) files.push_back({path});
  for (std::string& path : host.debugger().files()) files.push_back({std::move(path)});
  return files;
}

diagnose::BindingExplainer make_explainer(const std::set<std::string>& seen, Host& host) {
  return {host.binaries(), loaded_files(seen, host),
          host.has_process() ? &host.stop().process().target().files() : nullptr};
}

std::optional<diagnose::Reason> in_replaced_library(const Location& location, Host& host) {
  Process& process = host.stop().process();
  for (const Arrival& each :
       location.is_known() ? Arrivals::present(process) : std::vector<Arrival>()) {
    if (!is_replaced(each, process)) continue;
    const std::shared_ptr<Binary> present = host.binaries().try_open(each.name);
    Binary* loaded = each.library->binary();
    if ((present && may_hold(*present, location)) || (loaded && may_hold(*loaded, location))) {
      return diagnose::Reason{
          fmt::format("{} was replaced after the program loaded it. The addresses in the new file "
                      "do not fit the code that runs.",
                      each.name),
          "Delete the breakpoint, and start the program again."};
    }
  }
  return std::nullopt;
}

std::string heading_of(const Breakpoint& breakpoint, bool live, bool has_reason) {
  if (breakpoint.number == 0) return breakpoint.location + ":";
  const std::string_view unbound = live ? "is not bound." : "never bound.";
  const std::string_view bound =
      has_reason ? "is bound, but perhaps not where you meant." : "is bound.";
  return fmt::format("Breakpoint {} ({}) {}", breakpoint.number, breakpoint.location,
                     breakpoint.bound ? bound : unbound);
}

std::string without_a_reason(const Breakpoint& breakpoint, const Location& location) {
  if (!location.is_known()) return "  pyext explains only FILE:LINE and FUNCTION.\n";
  if (!breakpoint.bound && breakpoint.number != 0) {
    return "  A library that was loaded has code for it, but the debugger did not take that. Check "
           "its file and scope; under `pyext gdb`, try `pyext symbols`.\n";
  }
  if (breakpoint.hits > 0) return "";
  return breakpoint.enabled ? "  It has code in a library that was loaded. If it is never hit, the "
                              "program does not get there, or does so in a child process.\n"
                            : "  It is disabled.\n";
}

}  // namespace

std::vector<std::optional<diagnose::Reason>> find_reasons_not_to_bind(
    const std::vector<std::string>& locations, const std::set<std::string>& seen, Host& host) {
  diagnose::BindingExplainer explainer = make_explainer(seen, host);
  std::vector<std::optional<diagnose::Reason>> reasons;
  for (const std::string& text : locations) {
    const Location location = Location::parse(text);
    auto reason = host.has_process() ? in_replaced_library(location, host) : std::nullopt;
    reasons.push_back(reason ? reason : explainer.explain(location));
  }
  return reasons;
}

std::string explain_breakpoints(const std::vector<Breakpoint>& breakpoints, bool all,
                                const std::set<std::string>& seen, Host& host) {
  if (breakpoints.empty()) return "";
  const bool live = host.has_process();
  diagnose::BindingExplainer explainer = make_explainer(seen, host);
  const Style& style = host.colours();
  std::string report;
  for (const Breakpoint& each : breakpoints) {
    const Location location = Location::parse(each.location);
    // With DWARF, a debugger binds to the places where a function was inlined.
    const bool settled = each.bound && (!location.function.empty() || (each.hits > 0 && !all));
    std::optional<diagnose::Reason> reason;
    std::vector<std::string> failures;
    best_effort("explain " + each.location, failures, [&] {
      if (!settled) reason = explainer.explain(location);
      if (!live || each.hits > 0) return;
      if (auto replaced = in_replaced_library(location, host)) reason = std::move(replaced);
    });
    if (!failures.empty()) {
      report += style.warning(failures.front()) + "\n";
      continue;
    }
    if (!reason && !all && each.bound) continue;
    report += style.heading(heading_of(each, live, reason.has_value())) + "\n";
    report += reason ? fmt::format("  {}\n  To mend it: {}\n", Style::plain(reason->cause),
                                   Style::plain(reason->remedy))
                     : without_a_reason(each, location);
  }
  return report;
}

}  // namespace pyext::control
