#include "frontends/commands/session.h"

#include "control/action_text.h"
#include "frontends/commands/table.h"
#include "packs/native_condition.h"
#include "support/log.h"
#include "support/text.h"

namespace pyext {

control::Resume Session::run(std::string_view name, std::string_view line, Output output) {
  // pyext itself may give the debugger a command, such as `thread`, whose hook is this one.
  if (processes_.is_in_turn() && name == "symbols") return control::Resume::kNo;
  control::Resume resume = control::Resume::kNo;
  with_context(std::move(output), [&](Context& context) {
    run_command(context, name, line);
    resume = context.resume();
  });
  return resume;
}

void Session::with_context(Output output, const std::function<void(Context&)>& work) {
  if (processes_.is_in_turn()) throw Error("one command of pyext cannot run inside another.");
  auto& [host, controller] = processes_.selected();
  const control::Host::Turn turn(host, output.style);
  Context context(host, controller, std::move(output));
  work(context);
}

Reply Session::on_event(const control::Event& event, Style style) {
  if (processes_.is_in_turn()) return {};  // It is the echo of what the core itself has asked for.
  if (observer_ && !observer_->wants(event)) return {};
  processes_.drop_ended_children();
  control::Processes::Member& process = processes_.selected();
  const control::Host::Turn turn(process.host, style);
  try {
    const control::Action action = process.controller.on_event(event, process.host);
    const control::Uninterrupted uninterrupted;  // The controller has already acted on the event.
    if (observer_) observer_->on_action(event, action, process);
    return {action.stops(), observer_ ? "" : control::action_as_text(action, style)};
  } catch (const Error& error) {
    if (observer_) observer_->on_failure(error);
    throw;
  }
}

std::variant<int64_t, std::string> Session::evaluate(const std::string& expression,
                                                     const std::optional<NativeValue>& subject) {
  if (processes_.is_in_turn()) throw Error("a condition cannot run inside a command of pyext.");
  auto& [host, controller] = processes_.selected();
  const control::Host::Turn turn(host, {});
  Context context(host, controller, {});
  const tensor::Property result = evaluate_condition(context, expression, subject);
  if (const auto* number = std::get_if<int64_t>(&result.value)) return *number;
  const auto* word = std::get_if<std::string>(&result.value);
  return printable(word ? *word : result.text);
}

Backtrace Session::python_frames(bool with_variables) {
  control::Host& host = processes_.selected().host;
  if (!host.has_process()) return {};
  Stop& stop = host.stop();
  if (!stop.installation().python) return {};
  const StackRequest request{host.debugger().selected_thread(), Detail::kNames, false};
  Backtrace backtrace;
  for (const ThreadStack& thread :
       stop.read_stacks(request, with_variables ? std::optional(kListedLength) : std::nullopt)
           .threads) {
    backtrace.at_python_line = thread.agent != nullptr;
    for (const Frame& frame : thread.frames) {
      const Site& site = *frame.site;
      if (site.kind != FrameKind::kPython || !frame.sp) continue;
      BacktraceFrame& shown = backtrace.frames.emplace_back(BacktraceFrame{frame.sp,
                                                                           frame.python->address,
                                                                           printable(site.function),
                                                                           printable(site.file),
                                                                           site.line,
                                                                           {}});
      for (const ShownVariable& each :
           frame.locals ? std::span(*frame.locals) : std::span<const ShownVariable>())
        shown.variables.emplace_back(printable(each.name), printable(each.value));
    }
  }
  return backtrace;
}

Address Session::frame_of_python_line() {
  auto& [host, controller] = processes_.selected();
  return controller.python().frame_of_line(host);
}

void Session::select_python_frame(Address sp, Address address) {
  control::Host& host = processes_.selected().host;
  const int tid = host.selected_thread();  // A new stop would forget the selection.
  host.selection() = {tid, address, sp};
}

std::optional<Description> Session::describe(const NativeValue& value, bool with_children) {
  std::optional<Description> description;
  try {
    description = pyext::describe(processes_.selected().host.stop().values(), value, with_children);
  } catch (const Error& error) {
    log::failure("pretty-print a value", error);
    return std::nullopt;  // There is no process.
  }
  if (!description) return std::nullopt;
  description->summary = printable(description->summary);
  for (auto& [name, text] : description->children) text = printable(text);
  return description;
}

}  // namespace pyext
