#include "frontends/dap/server.h"

#include "frontends/dap/console.h"
#include "frontends/dap/execution.h"
#include "frontends/dap/variables.h"
#include "support/text.h"

namespace pyext::dap {
namespace {

using Need = Interrupter::Need;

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

// Nothing unless the request is for a command that was typed in the console.
std::optional<ConsoleCommand> console_command_in(const Json& arguments) {
  if (optional_argument<std::string>(arguments, "context") != "repl") return std::nullopt;
  return ConsoleCommand::parse(argument<std::string>(arguments, "expression"));
}

class Server {
 public:
  Server(int link, Session& session, Driver& driver, NativeVariables& native_variables)
      : services_{session, driver, native_variables, Link(link), {}} {}

  void run();

 private:
  // In which states a request can be answered.
  enum class When : uint8_t { kAlways, kWithProgram, kStopped };

  struct Handler {
    When when;
    std::function<Json(Server&, const Json& arguments)> answer;
  };

  static const std::map<std::string, Handler>& handlers();
  // Throws an Error if there is none, or if the request cannot be answered in this state.
  const Handler& handler_for(const Json& request) const;
  void take_turn();
  void handle(const Json& request);
  Need triage(const Json& request);

  Json initialize(const Json& arguments);
  Json start(const Json& arguments, Started (*how)(const Json&, Services&));
  Json set_breakpoints(const Json& arguments, Json (Breakpoints::*set)(const Json&));
  Json resume(const Json& arguments);
  Json evaluate(const Json& arguments);
  Json complete(Json arguments);
  Json ask_variables(Json (Variables::*ask)(const Json&), const Json& arguments);

  Services services_;
  Breakpoints breakpoints_{services_};
  Threads threads_{services_};
  Stacks stacks_{services_};
  Execution execution_{services_, breakpoints_, threads_, stacks_, [this] { variables_.forget(); }};
  Variables variables_{execution_, services_.native_variables};
};

const std::map<std::string, Server::Handler>& Server::handlers() {
  using Arguments = const Json&;
  using enum When;
  const auto action = [](When when, auto act) {
    return Handler{when, [act](Server& s, Arguments a) {
                     act(s.execution_, a);
                     return Json();
                   }};
  };
  const auto step = [&](Execution::Step kind) {
    return action(kStopped, [kind](Execution& e, Arguments a) {
      e.step(argument<int>(a, "threadId"), kind);
    });
  };
  const auto breakpoints = [](Json (Breakpoints::*set)(Arguments)) {
    return Handler{kWithProgram,
                   [set](Server& s, Arguments a) { return s.set_breakpoints(a, set); }};
  };
  const auto variables = [](Json (Variables::*ask)(Arguments)) {
    return Handler{kStopped, [ask](Server& s, Arguments a) { return s.ask_variables(ask, a); }};
  };
  static const std::map<std::string, Handler> kHandlers{
      {"initialize", {kAlways, &Server::initialize}},
      {"launch", {kAlways, [](Server& s, Arguments a) { return s.start(a, launch_program); }}},
      {"attach", {kAlways, [](Server& s, Arguments a) { return s.start(a, attach_to_program); }}},
      {"configurationDone",
       action(kWithProgram, [](Execution& e, Arguments) { e.finish_configuration(); })},
      {"setBreakpoints", breakpoints(&Breakpoints::set_in_source)},
      {"setFunctionBreakpoints", breakpoints(&Breakpoints::set_functions)},
      {"setExceptionBreakpoints", breakpoints(&Breakpoints::set_exceptions)},
      {"threads", {kAlways, [](Server& s, Arguments) { return s.execution_.list_threads(); }}},
      {"stackTrace", {kStopped, [](Server& s, Arguments a) { return s.stacks_.stack_trace(a); }}},
      {"source", {kAlways, [](Server& s, Arguments a) { return s.stacks_.source(a); }}},
      {"exceptionInfo",
       {kStopped,
        [](Server& s, Arguments a) {
          return s.execution_.exception_info(argument<int>(a, "threadId"));
        }}},
      {"continue", {kWithProgram, &Server::resume}},
      {"stepIn", step({"py-native-step", "step"})},
      {"next", step({"py-native-next", "next"})},
      {"stepOut", step({"py-native-finish", "finish"})},
      {"pause", action(kWithProgram,
                       [](Execution& e, Arguments a) {
                         e.pause(optional_argument<int>(a, "threadId").value_or(0));
                       })},
      {"evaluate", {kWithProgram, &Server::evaluate}},
      {"scopes", variables(&Variables::scopes)},
      {"variables", variables(&Variables::variables)},
      {"setVariable", variables(&Variables::set_variable)},
      {"setExpression", variables(&Variables::set_expression)},
      {"completions", {kStopped, &Server::complete}},
      {"pyext/viewTensor", variables(&Variables::view_tensor)},
  };
  return kHandlers;
}

const Server::Handler& Server::handler_for(const Json& request) const {
  const std::string command = request.at("command");
  const auto found = handlers().find(command);
  if (found == handlers().end()) throw Error("pyext has no request \"{}\".", command);
  if (found->second.when != When::kAlways) execution_.require_program();
  if (found->second.when == When::kStopped ||
      (command == "evaluate" && !console_command_in(request.at("arguments"))))
    execution_.require_stopped();
  return found->second;
}

void Server::run() {
  while (!services_.link.is_closed()) {
    try {
      take_turn();
    } catch (const std::exception& error) {
      execution_.stop_after(error);
    }
  }
  execution_.leave();
}

void Server::take_turn() {
  constexpr std::chrono::milliseconds kBetweenLooksAtProgram{500};
  execution_.end_if_killed();
  std::deque<Json>& requests = services_.link.requests();
  if (!requests.empty()) {
    const Json request = std::move(requests.front());
    requests.pop_front();
    handle(request);
    execution_.send_waiting_events();
  } else if (execution_.state() == Execution::State::kRunning) {
    execution_.advance([this](const Json& request) { return triage(request); });
  } else if (services_.link.await_input(kBetweenLooksAtProgram)) {
    services_.link.receive();
  }
}

void Server::handle(const Json& request) {
  try {
    services_.link.send(
        response(request, handler_for(request).answer(*this, request.at("arguments"))));
  } catch (const std::exception& error) {
    services_.link.send(failure(request, error.what()));
  }
}

// On the Interrupter's thread, while the main thread waits for the program. What is answered here
// needs no debugger, and changes nothing.
Need Server::triage(const Json& request) {
  try {
    handler_for(request);
  } catch (const Error& error) {
    services_.link.send(failure(request, error.what()));
    return Need::kAnswered;
  }
  if (request.at("command") != "threads" && request.at("command") != "continue") return Need::kStop;
  handle(request);
  return Need::kAnswered;
}

Json Server::initialize(const Json& arguments) {
  services_.sources.set_first_numbers(arguments);
  return capabilities();
}

Json Server::start(const Json& arguments, Started (*how)(const Json&, Services&)) {
  if (execution_.state() != Execution::State::kEmpty)
    throw Error("this session has a program already.");
  const bool is_just_my_code = optional_argument<bool>(arguments, "justMyCode").value_or(true);
  const bool stops_on_entry = optional_argument<bool>(arguments, "stopOnEntry").value_or(false);
  const bool is_debugging = !optional_argument<bool>(arguments, "noDebug").value_or(false);
  services_.sources.set_folders(arguments);
  stacks_.show_glue(!is_just_my_code);
  const Started started = how(arguments, services_);
  execution_.on_started(started);
  if (started.how == Started::How::kCore) breakpoints_.refuse_all("A core file cannot run.");
  if (!is_debugging) breakpoints_.refuse_all("The program was started without debugging.");
  services_.with_context([&](Context& context) {
    context.controller().requests().steps_into_libraries = !is_just_my_code;
    context.controller().python().omit_announcement();
  });
  if (stops_on_entry && is_debugging) breakpoints_.break_at_entry(started.entry_files);
  Json process{{"name", printable(started.name)},
               {"startMethod", started.how == Started::How::kLaunched ? "launch" : "attach"}};
  if (started.how != Started::How::kCore)
    process.update({{"systemProcessId", started.pid}, {"isLocalProcess", true}});
  services_.link.send(event("process", process));
  services_.link.send(event("initialized"));
  return {};
}

Json Server::set_breakpoints(const Json& arguments, Json (Breakpoints::*set)(const Json&)) {
  Json body = (breakpoints_.*set)(arguments);
  execution_.on_breakpoints_changed();
  return body;
}

Json Server::resume(const Json& /*arguments*/) {
  execution_.resume();
  return {{"allThreadsContinued", true}};
}

Json Server::evaluate(const Json& arguments) {
  const std::optional<ConsoleCommand> command = console_command_in(arguments);
  if (!command) return ask_variables(&Variables::evaluate, arguments);
  variables_.refresh();
  const std::string text =
      command->run(optional_argument<int>(arguments, "frameId").value_or(0), execution_, services_);
  return {{"result", text.substr(0, text.find_last_not_of('\n') + 1)}, {"variablesReference", 0}};
}

Json Server::complete(Json arguments) {
  arguments["column"] = uint64_t{argument<uint32_t>(arguments, "column")} +
                        (services_.sources.first_column() == 0 ? 1U : 0U);
  if (const auto line = optional_argument<uint16_t>(arguments, "line"))
    arguments["line"] = services_.sources.program_line(*line);
  return variables_.completions(arguments);
}

Json Server::ask_variables(Json (Variables::*ask)(const Json&), const Json& arguments) {
  try {
    Json body = (variables_.*ask)(arguments);
    execution_.after_native_calls();
    return body;
  } catch (const Error&) {
    execution_.after_native_calls();
    throw;
  }
}

}  // namespace

void serve(int link, Session& session, Driver& driver, NativeVariables& native_variables) {
  Server(link, session, driver, native_variables).run();
}

}  // namespace pyext::dap
