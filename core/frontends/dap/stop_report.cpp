#include "frontends/dap/stop_report.h"

#include "control/action_text.h"
#include "inspect/diagnose/diagnose.h"
#include "inspect/report/stack_text.h"
#include "support/best_effort.h"
#include "support/text.h"

namespace pyext::dap {
namespace {

class Reporter {
 public:
  Reporter(const Breakpoints& breakpoints, StopReport& report)
      : breakpoints_(breakpoints), report_(report) {}

  void operator()(const control::StepEnded& /*step*/) { add(Cause::kStep); }

  void operator()(const control::PythonBreakpointHit& hit) {
    add_hit(breakpoints_.id_of_python(hit.number));
    if (breakpoints_.is_entry(hit.number)) add(Cause::kEntry);
    if (!hit.condition_error.empty())
      explain("The breakpoint's condition failed with " + hit.condition_error);
  }

  void operator()(const control::ExceptionRaised& raised) {
    const size_t colon = std::min(raised.text.find(": "), raised.text.size());
    set_exception(raised.text.substr(0, colon),
                  raised.text.substr(std::min(colon + 2, raised.text.size())), raised.is_uncaught);
    if (raised.origin)
      report_.exception["details"]["stackTrace"] = control::origin_as_text(*raised.origin, {});
  }

  void operator()(const control::ExceptionThrown& thrown) {
    set_exception(thrown.exception.type.name, thrown.exception.what, false);
  }

  // Those of commands that were typed in the console, and failures.
  template <class Other>
  void operator()(const Other& other) {
    add_hit(std::nullopt);
    explain(control::action_as_text({{other}}, {}));
  }

  void add(Cause cause) { report_.cause = std::max(report_.cause, cause); }

  void add_hit(std::optional<int> id) {
    add(Cause::kBreakpoint);
    if (id) report_.event["hitBreakpointIds"].push_back(*id);
  }

  void explain(std::string_view text) {
    report_.event["text"] = printable_lines(text);
    report_.console += printable_lines(text) + "\n";
  }

  void set_exception(std::string_view type, std::string_view message, bool is_fatal) {
    const std::string name = printable(type);
    const std::string text = printable_lines(message);
    add(Cause::kException);
    report_.event.update(
        {{"description", "Paused on " + name}, {"text", text.empty() ? name : name + ": " + text}});
    report_.exception = {{"exceptionId", name},
                         {"description", text},
                         {"breakMode", is_fatal ? "unhandled" : "always"},
                         {"details", {{"typeName", name}, {"message", text}}}};
  }

 private:
  const Breakpoints& breakpoints_;
  StopReport& report_;
};

// Empty if the evidence shows no cause.
std::string diagnosis(Services& services) {
  std::string text;
  std::vector<std::string> notes;
  best_effort("find the cause", notes, [&] {
    services.with_context([&](Context& context) {
      ProcessStacks stacks =
          context.stop().read_stacks({.selected_thread = context.selected_thread()});
      diagnose::complete(context.stop(), stacks);
      text = findings_as_text(stacks.findings, {});
    });
  });
  return notes.empty() ? text : notes.front() + "\n";
}

}  // namespace

StopReport report_stop(const Stopped& stopped, Cause otherwise, const Breakpoints& breakpoints,
                       Services& services) {
  StopReport report{.event = {{"threadId", stopped.tid}, {"allThreadsStopped", true}}};
  Reporter reporter(breakpoints, report);
  for (const control::StopReason& reason : stopped.reasons) std::visit(reporter, reason);
  for (const int number : stopped.native_breakpoints) {
    reporter.add_hit(breakpoints.id_of_native(number));
    if (const std::string problem = breakpoints.problem_of_native(number); !problem.empty())
      reporter.explain("The breakpoint's condition failed: " + problem);
  }
  if (stopped.signal == "SIGTRAP") {
    reporter.add(Cause::kBreakpoint);
    reporter.explain(fmt::format("The program got {}.", stopped.signal));
  } else if (!stopped.signal.empty()) {
    std::string cause = diagnosis(services);
    if (cause.empty()) cause = fmt::format("The program got {}.\n", stopped.signal);
    reporter.set_exception(stopped.signal, cause, true);
    report.console += cause;
  }
  if (!stopped.failure.empty()) reporter.explain("pyext: " + stopped.failure);
  if (report.cause == Cause::kPause) report.cause = otherwise;
  // Whoever pauses a program may wonder why it is stuck.
  if (report.cause == Cause::kPause && stopped.failure.empty())
    report.console += diagnosis(services);
  constexpr std::array kReasons{"pause", "step", "breakpoint", "entry", "exception"};
  report.event["reason"] = kReasons.at(static_cast<size_t>(report.cause));
  return report;
}

Stopped find_crash(Context& context) {
  Target& target = context.stop().process().target();
  const int pid = target.info().pid;
  const std::optional<Crash> crash = target.crash();
  if (crash) return {pid, crash->tid, signal_name(crash->signal)};
  const std::vector<Thread> threads = target.threads();
  const bool has_main = std::ranges::count(threads, pid, &Thread::tid) > 0;
  return {pid, has_main ? pid : context.selected_thread()};
}

}  // namespace pyext::dap
