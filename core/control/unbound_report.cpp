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

std::string explain_breakpoints(const std::vector<Breakpoint>& breakpoints, bool all,
                                const std::set<std::string>& seen, Host& host) {
  if (breakpoints.empty()) return "";
  const bool live = host.has_process();
  diagnose::BindingExplainer explainer(host.binaries(), loaded_files(seen, host),
                                       live ? &host.stop().process().target().files() : nullptr);
  const Style& style = host.colours();
  std::string report;
  for (const Breakpoint& each : breakpoints) {
    const Location location = Location::parse(each.location);
    // With DWARF, a debugger binds to the places where a function was inlined.
    const bool settled = each.bound && (!location.function.empty() || (each.hits > 0 && !all));
    std::optional<diagnose::Reason> reason;
    std::vector<std::string> failures;
    if (!settled)
      best_effort("explain " + each.location, failures,
                  [&] { reason = explainer.explain(location); });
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
