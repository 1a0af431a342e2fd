#include "frontends/dap/server.h"

#include "frontends/commands/groups.h"
#include "frontends/commands/table.h"
#include "frontends/dap/console.h"
#include "frontends/dap/stacks.h"
#include "frontends/dap/start.h"
#include "frontends/dap/stop_report.h"
#include "frontends/dap/stopped_program.h"
#include "frontends/dap/variables.h"
#include "packs/selected_frame.h"
#include "support/log.h"
#include "support/text.h"

namespace pyext::dap {
namespace {

using Need = Interrupter::Need;

constexpr std::string_view kIsRunning = "the program is running. Pause it first.";

Json capabilities() {
  Json all{{"exceptionBreakpointFilters", Breakpoints::exception_filters()}};
  for (const char* name :
       {"supportsConfigurationDoneRequest", "supportsFunctionBreakpoints",
        "supportsConditionalBreakpoints", "supportsHitConditionalBreakpoints", "supportsLogPoints",
        "supportsExceptionInfoRequest", "supportsExceptionFilterOptions",
        "supportsDelayedStackTraceLoading", "supportsEvaluateForHovers", "supportsSetVariable",
        "supportsSetExpression", "supportsCompletionsRequest", "supportsClipboardContext"})
    all[name] = true;
  return all;
}

class Server final : public StoppedProgram {
 public:
  Server(int link, Session& session, Driver& driver, NativeVariables& native_variables)
      : parts_{session, driver, native_variables, Link(link), {}} {}

  void run();

 private:
  enum class State : uint8_t { kEmpty, kConfiguring, kRunning, kStopped, kEnded };
  // In which states a request can be answered.
  enum class When : uint8_t { kAlways, kWithProgram, kStopped };

  struct Handler {
    When when;
    std::function<Json(Server&, const Json& arguments)> answer;
  };

  static const Handler& handler_for(const Json& request);
  void require(When when) const;
  void handle(const Json& request);
  Need triage(const Json& request);

  Json start(const Json& arguments, Started (*how)(const Json&, Parts&));
  Json finish_configuration();
  Json set_breakpoints(const Json& arguments, Json (Breakpoints::*set)(const Json&));
  Json list_threads();
  Json exception_info(const Json& arguments) const;
  Json resume();
  Json step(const Json& arguments, std::string_view command, const char* on_device);
  Json pause(const Json& arguments);
  Json evaluate(const Json& arguments);
  Json complete(Json arguments);
  Json ask_variables(Json (Variables::*ask)(const Json&), const Json& arguments);
  std::string run_console_command(const ConsoleCommand& command, int frame);
  std::string run_debugger_command(const std::string& line);

  void in_frame(int frame, const std::function<void(Context&, const Frame&)>& work) override;
  control::Evaluated run_python(int frame, const control::Evaluation::Request& request) override;
  control::Evaluated await_evaluation(int tid);

  void require_live() const;
  void begin_running(int stepping_thread);
  void advance();
  void stop(const Stopped& stopped, std::string_view otherwise);
  void end(int exit_status);

  Parts parts_;
  Breakpoints breakpoints_{parts_};
  Threads threads_{parts_};
  Stacks stacks_{parts_};
  Runner runner_{parts_, breakpoints_, threads_};
  Variables variables_{*this, parts_.native_variables};

  State state_ = State::kEmpty;
  Started started_;
  bool is_debugging_ = true;  // false for "noDebug"
  int stopped_thread_ = 0;
  Json exception_;
  bool must_renew_names_ = true;
  std::vector<std::function<void()>> after_response_;
};

const Server::Handler& Server::handler_for(const Json& request) {
  using Arguments = const Json&;
  using enum When;
  const auto breakpoints = [](Json (Breakpoints::*set)(Arguments)) {
    return Handler{kWithProgram,
                   [set](Server& s, Arguments a) { return s.set_breakpoints(a, set); }};
  };
  const auto step = [](std::string_view command, const char* on_device) {
    return Handler{kStopped, [=](Server& s, Arguments a) { return s.step(a, command, on_device); }};
  };
  const auto variables = [](Json (Variables::*ask)(Arguments)) {
    return Handler{kStopped, [ask](Server& s, Arguments a) { return s.ask_variables(ask, a); }};
  };
  static const std::map<std::string, Handler> kHandlers{
      {"initialize",
       {kAlways,
        [](Server& s, Arguments a) {
          s.parts_.sources.set_first_numbers(a);
          return capabilities();
        }}},
      {"launch", {kAlways, [](Server& s, Arguments a) { return s.start(a, launch_program); }}},
      {"attach", {kAlways, [](Server& s, Arguments a) { return s.start(a, attach_to_program); }}},
      {"configurationDone",
       {kWithProgram, [](Server& s, Arguments) { return s.finish_configuration(); }}},
      {"setBreakpoints", breakpoints(&Breakpoints::set_in_source)},
      {"setFunctionBreakpoints", breakpoints(&Breakpoints::set_functions)},
      {"setExceptionBreakpoints", breakpoints(&Breakpoints::set_exceptions)},
      {"threads", {kAlways, [](Server& s, Arguments) { return s.list_threads(); }}},
      {"stackTrace", {kStopped, [](Server& s, Arguments a) { return s.stacks_.stack_trace(a); }}},
      {"source", {kAlways, [](Server& s, Arguments a) { return s.stacks_.source(a); }}},
      {"exceptionInfo", {kStopped, &Server::exception_info}},
      {"continue", {kWithProgram, [](Server& s, Arguments) { return s.resume(); }}},
      {"stepIn", step("py-native-step", "step")},
      {"next", step("py-native-next", "next")},
      {"stepOut", step("py-native-finish", "finish")},
      {"pause", {kWithProgram, &Server::pause}},
      {"evaluate", {kWithProgram, &Server::evaluate}},
      {"scopes", variables(&Variables::scopes)},
      {"variables", variables(&Variables::variables)},
      {"setVariable", variables(&Variables::set_variable)},
      {"setExpression", variables(&Variables::set_expression)},
      {"completions", {kStopped, &Server::complete}},
      {"pyext/viewTensor", variables(&Variables::view_tensor)},
  };
  const auto found = kHandlers.find(request.at("command"));
  if (found == kHandlers.end())
    throw Error("pyext has no request \"{}\".", request.at("command").get<std::string>());
  return found->second;
}

void Server::require(When when) const {
  if (when == When::kAlways) return;
  if (state_ == State::kEmpty)
    throw Error("there is no program yet. Launch one, or attach to one.");
  if (state_ == State::kEnded) throw Error("the program has ended.");
  if (when == When::kStopped && state_ != State::kStopped) throw Error(std::string(kIsRunning));
}

void Server::run() {
  Link& link = parts_.link;
  while (!link.is_closed()) {
    if (!link.requests().empty()) {
      const Json request = std::move(link.requests().front());
      link.requests().pop_front();
      handle(request);
    } else if (state_ == State::kRunning) {
      advance();
    } else {
      link.receive();
    }
  }
  // The relay ends a program that was launched.
  if (started_.how == Started::How::kAttached && state_ != State::kEnded) runner_.detach();
}

void Server::handle(const Json& request) {
  try {
    const Handler& handler = handler_for(request);
    require(handler.when);
    parts_.link.send(response(request, handler.answer(*this, request.at("arguments"))));
  } catch (const std::exception& error) {
    parts_.link.send(failure(request, error.what()));
  }
  for (const auto& action : std::exchange(after_response_, {})) action();
}

// On the Interrupter's thread. The main thread changes no state of this class meanwhile.
Need Server::triage(const Json& request) {
  try {
    require(handler_for(request).when);
    if (request.at("command") != "threads") return Need::kStop;
    parts_.link.send(response(request, threads_.list()));
  } catch (const Error& error) {
    parts_.link.send(failure(request, error.what()));
  }
  return Need::kAnswered;
}

Json Server::start(const Json& arguments, Started (*how)(const Json&, Parts&)) {
  if (state_ != State::kEmpty) throw Error("this session has a program already.");
  const bool is_just_my_code = optional_argument<bool>(arguments, "justMyCode").value_or(true);
  const bool stops_on_entry = optional_argument<bool>(arguments, "stopOnEntry").value_or(false);
  is_debugging_ = !optional_argument<bool>(arguments, "noDebug").value_or(false);
  parts_.sources.set_folders(arguments);
  stacks_.show_glue(!is_just_my_code);
  started_ = how(arguments, parts_);
  parts_.driver.take_halts();
  parts_.with_context([&](Context& context) {
    context.controller().requests().steps_into_libraries = !is_just_my_code;
    context.controller().python().omit_announcement();
  });
  if (stops_on_entry && is_debugging_) breakpoints_.break_at_entry(started_.entry_files);
  threads_.set_first_process(started_.pid);
  state_ = State::kConfiguring;
  Json process{{"name", printable(started_.name)},
               {"startMethod", started_.how == Started::How::kLaunched ? "launch" : "attach"}};
  if (started_.how != Started::How::kCore)
    process.update({{"systemProcessId", started_.pid}, {"isLocalProcess", true}});
  parts_.link.send(event("process", process));
  parts_.link.send(event("initialized"));
  return {};
}

Json Server::finish_configuration() {
  if (state_ != State::kConfiguring) return {};
  if (started_.how == Started::How::kCore) {
    Stopped crash;
    parts_.with_context([&](Context& context) { crash = find_crash(context); });
    after_response_.emplace_back([this, crash] { stop(crash, "pause"); });
    return {};
  }
  if (started_.how == Started::How::kAttached) threads_.refresh(true);
  begin_running(0);
  return {};
}

Json Server::set_breakpoints(const Json& arguments, Json (Breakpoints::*set)(const Json&)) {
  if (!is_debugging_) return {{"breakpoints", Json::array()}};
  Json body = (breakpoints_.*set)(arguments);
  // At a launch, no library has been loaded yet.
  if (state_ != State::kConfiguring || started_.how != Started::How::kLaunched) {
    after_response_.emplace_back([this] {
      runner_.on_breakpoints_changed();
      runner_.explain_breakpoints();
    });
  }
  return body;
}

Json Server::list_threads() {
  if (state_ == State::kEnded) return {{"threads", Json::array()}};
  if (state_ == State::kStopped) threads_.refresh(std::exchange(must_renew_names_, false));
  return threads_.list();
}

Json Server::exception_info(const Json& arguments) const {
  const int tid = argument<int>(arguments, "threadId");
  if (tid != stopped_thread_ || exception_.is_null())
    throw Error("thread {} has not stopped at an exception.", tid);
  return exception_;
}

void Server::require_live() const {
  if (started_.how == Started::How::kCore)
    throw Error("a core file cannot run. Launch the program instead.");
}

void Server::begin_running(int stepping_thread) {
  runner_.set_stepping(stepping_thread);
  stacks_.forget();
  variables_.forget();
  state_ = State::kRunning;
}

Json Server::resume() {
  require_live();
  if (state_ == State::kStopped) {
    begin_running(0);
    if (const std::optional<Stopped> other = runner_.take_stop())
      after_response_.emplace_back([this, other] { stop(*other, "breakpoint"); });
  }
  return {{"allThreadsContinued", true}};
}

Json Server::step(const Json& arguments, std::string_view command, const char* on_device) {
  require_live();
  const int tid = argument<int>(arguments, "threadId");
  parts_.driver.select_thread(tid);
  bool is_on_device = false;
  parts_.with_context([&](Context& context) {
    context.selection() = {};
    is_on_device = context.debugger()->device_focus().has_value();
    if (!is_on_device) run_command(context, command, "");
  });
  if (is_on_device) {
    after_response_.emplace_back([this, on_device] { run_debugger_command(on_device); });
    return {};
  }
  runner_.drop_stops_of(threads_.process_of(tid));
  begin_running(tid);
  return {};
}

Json Server::pause(const Json& arguments) {
  if (state_ != State::kRunning) return {};
  const std::vector<DebuggedThread> all = parts_.driver.threads();
  const auto asked = std::ranges::find(
      all, optional_argument<int>(arguments, "threadId").value_or(0), &DebuggedThread::tid);
  const DebuggedThread thread = asked == all.end() ? all.at(0) : *asked;
  after_response_.emplace_back([this, thread] { stop({thread.pid, thread.tid}, "pause"); });
  return {};
}

void Server::advance() {
  runner_.resume([this](const Json& request) { return triage(request); });
  if (const std::optional<int> status = runner_.exit_status()) {
    end(*status);
  } else if (const std::optional<Stopped> stopped = runner_.take_stop()) {
    stop(*stopped, "pause");
  } else if (runner_.is_loader_quiet()) {
    runner_.explain_breakpoints();
  }
}

void Server::stop(const Stopped& stopped, std::string_view otherwise) {
  runner_.settle(stopped.tid);
  variables_.forget();
  StopReport report = report_stop(stopped, otherwise, breakpoints_, parts_);
  const Json& reason = report.event["reason"];
  stacks_.forget(reason == "exception" || reason == "pause" ? 0 : stopped.tid);
  state_ = State::kStopped;
  stopped_thread_ = stopped.tid;
  exception_ = std::move(report.exception);
  must_renew_names_ = must_renew_names_ || reason != "step";
  parts_.print(report.console);
  parts_.link.send(event("stopped", std::move(report.event)));
  runner_.explain_breakpoints();
}

void Server::end(int exit_status) {
  state_ = State::kEnded;
  runner_.explain_breakpoints();
  breakpoints_.print_unbound();
  if (exit_status != 0)
    parts_.print(fmt::format("The program has ended with status {}.\n", exit_status));
  parts_.link.send(event("exited", {{"exitCode", exit_status}}));
  parts_.link.send(event("terminated"));
}

void Server::in_frame(int frame, const std::function<void(Context&, const Frame&)>& work) {
  require(When::kStopped);
  stacks_.in_frame(frame != 0 ? frame : stacks_.top_frame(stopped_thread_), work);
}

control::Evaluated Server::run_python(int frame, const control::Evaluation::Request& request) {
  int tid = 0;
  in_frame(frame, [&](Context& context, const Frame& /*frame*/) {
    tid = context.selected_thread();
    begin_evaluation(context, request);
  });
  return await_evaluation(tid);
}

// Breakpoints do not stop an evaluation. A crash does, and so does the editor's going away.
control::Evaluated Server::await_evaluation(int tid) {
  const std::deque<Stopped> untold = runner_.take_all_stops();
  runner_.set_stepping(tid);
  std::optional<control::Evaluated> result;
  while (!result) {
    runner_.resume([](const Json& /*request*/) { return Need::kLater; });
    if (const std::optional<int> status = runner_.exit_status()) {
      after_response_.emplace_back([this, status] { end(*status); });
      throw Error("the program has ended during the evaluation.");
    }
    for (const Stopped& each : runner_.take_all_stops()) {
      if (!each.signal.empty() || !each.failure.empty()) {
        after_response_.emplace_back([this, each] { stop(each, "pause"); });
        throw Error("the program has stopped during the evaluation.");
      }
      for (const control::StopReason& reason : each.reasons) {
        if (const auto* value = std::get_if<control::Evaluated>(&reason)) result = *value;
      }
    }
    if (!result && parts_.link.is_closed()) throw Error("the editor has gone.");
  }
  runner_.settle(tid);
  runner_.put_back(untold);
  return *result;
}

Json Server::evaluate(const Json& arguments) {
  const auto command = optional_argument<std::string>(arguments, "context") == "repl"
                           ? ConsoleCommand::parse(argument<std::string>(arguments, "expression"))
                           : std::nullopt;
  if (!command) {
    require(When::kStopped);
    return ask_variables(&Variables::evaluate, arguments);
  }
  const std::string text =
      run_console_command(*command, optional_argument<int>(arguments, "frameId").value_or(0));
  return {{"result", text.substr(0, text.find_last_not_of('\n') + 1)}, {"variablesReference", 0}};
}

Json Server::complete(Json arguments) {
  arguments["column"] = uint64_t{argument<uint32_t>(arguments, "column")} +
                        (parts_.sources.first_column() == 0 ? 1U : 0U);
  if (const auto line = optional_argument<uint16_t>(arguments, "line"))
    arguments["line"] = parts_.sources.program_line(*line);
  return variables_.completions(arguments);
}

// The debugger counts it as a stop when a native function that an expression calls is cut short.
Json Server::ask_variables(Json (Variables::*ask)(const Json&), const Json& arguments) {
  after_response_.emplace_back([this] {
    if (runner_.drop_halts()) end(runner_.exit_status().value_or(1));
  });
  return (variables_.*ask)(arguments);
}

std::string Server::run_console_command(const ConsoleCommand& command, int frame) {
  int tid = 0;
  if (state_ == State::kStopped) {
    in_frame(frame,
             [&](Context& context, const Frame& /*frame*/) { tid = context.selected_thread(); });
  } else {
    tid = parts_.driver.threads().at(0).tid;
    parts_.driver.select_thread(tid);
  }
  if (command.name.empty()) {
    require(When::kStopped);
    return run_debugger_command(command.line);
  }
  std::string text;
  const control::Resume resume = parts_.session.run(command.name, command.line,
                                                    {[&](std::string_view more) { text += more; }});
  if (resume == control::Resume::kNo) return text;
  if (command.name == "py-eval") return text + await_evaluation(tid).text;
  begin_running(tid);
  parts_.link.send(event("continued", {{"threadId", tid}, {"allThreadsContinued", true}}));
  return text;
}

std::string Server::run_debugger_command(const std::string& line) {
  variables_.refresh();
  std::string text;
  const auto stops_for_pause = [](const Json& request) {
    return request.at("command") == "pause" ? Need::kStop : Need::kLater;
  };
  if (!runner_.execute(line, text, stops_for_pause)) return text;
  if (const std::optional<int> status = runner_.exit_status()) {
    end(*status);
    return text;
  }
  Stopped here;
  parts_.with_context([&](Context& context) { here.tid = context.selected_thread(); });
  stop(runner_.take_stop().value_or(here), "step");
  return text;
}

}  // namespace

void serve(int link, Session& session, Driver& driver, NativeVariables& native_variables) {
  Server(link, session, driver, native_variables).run();
}

}  // namespace pyext::dap
