#include "frontends/commands/session.h"

#include "frontends/commands/table.h"
#include "support/log.h"
#include "support/text.h"

namespace pyext {

class Session::DebuggerContext final : public Context, public control::Host {
 public:
  DebuggerContext(Session& session, Output output) : Context(std::move(output)), session_(session) {
    session_.busy_ = true;
  }
  ~DebuggerContext() override { session_.in_command_ = session_.busy_ = false; }
  DebuggerContext(const DebuggerContext&) = delete;
  DebuggerContext& operator=(const DebuggerContext&) = delete;

  Stop& stop() override {
    if (!stop_) stop_ = &session_.current_stop();
    session_.in_command_ = true;
    return *stop_;
  }
  int selected_thread() override {
    stop();
    return session_.inferior_.selected_thread();
  }
  Debugger* debugger() override { return &session_.debugger_; }
  Selection& selection() override { return session_.selection_; }
  control::Controller& controller() override { return session_.controller_; }
  control::Host& host() override { return *this; }

  Debugger& actor() override { return session_.debugger_; }
  BinaryCache& binaries() override { return session_.binaries_; }
  const Style& colours() const override { return style(); }
  bool has_process() override { return session_.inferior_.origin().has_value(); }
  bool is_core() override {
    return !session_.inferior_.origin().value_or(Origin{}).core_path.empty();
  }
  std::vector<std::string> files() override { return session_.inferior_.files(); }

 private:
  Session& session_;
  Stop* stop_ = nullptr;
};

Stop& Session::current_stop() {
  const uint64_t count = stop_ && in_command_ ? stop_count_ : inferior_.stop_count();
  if (!stop_ || count != stop_count_) {
    stop_.reset();
    binaries_.drop_deleted();
    target_ = target_of(inferior_);
    stop_ = std::make_unique<Stop>(*target_, binaries_);
    if (std::exchange(stop_count_, count) != count) selection_ = {};
  }
  stop_->process().memory().forget();
  return *stop_;
}

control::Resume Session::run(std::string_view name, std::string_view line, Output output) {
  // pyext itself may give the debugger a command, such as `thread`, whose hook is this one.
  if (busy_ && name == "symbols") return control::Resume::kNo;
  if (busy_) throw Error("one command of pyext cannot run inside another.");
  stop_.reset();  // A command also sees a new sysroot, or a layout that was just made.
  DebuggerContext context(*this, std::move(output));
  run_command(context, name, line);
  return context.resume();
}

control::Action Session::on_event(const control::Event& event, Style style) {
  if (busy_) return {};  // It is the echo of what the core itself has asked for.
  if (stop_ && controller_.python().is_part_of_walk(event)) {
    in_command_ = true;
    stop_->process().libraries().expect_more();
  } else {
    stop_.reset();
  }
  DebuggerContext context(*this, {[](std::string_view) {}, style});
  return controller_.on_event(event, context);
}

Backtrace Session::python_frames(bool with_variables) {
  if (!inferior_.origin() || !current_stop().installation().python) return {};
  const StackRequest request{inferior_.selected_thread(), Detail::kNames, false};
  Backtrace backtrace;
  for (const ThreadStack& thread :
       current_stop()
           .read_stacks(request, with_variables ? std::optional(kListedLength) : std::nullopt)
           .threads) {
    backtrace.at_python_line = thread.agent != nullptr;
    for (const Frame& frame : thread.frames) {
      const Site& site = *frame.site;
      if (site.kind != FrameKind::kPython || !frame.sp) continue;
      BacktraceFrame& shown = backtrace.frames.emplace_back(
          BacktraceFrame{frame.sp, printable(site.function), printable(site.file), site.line, {}});
      for (const ShownVariable& each :
           frame.locals ? std::span(*frame.locals) : std::span<const ShownVariable>())
        shown.variables.emplace_back(printable(each.name), printable(each.value));
    }
  }
  return backtrace;
}

std::optional<Description> Session::describe(const NativeValue& value) {
  std::optional<Description> description;
  try {
    description = pyext::describe(current_stop().values(), value);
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
