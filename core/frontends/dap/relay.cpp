#include "frontends/dap/relay.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include <chrono>
#include <csignal>
#include <list>
#include <memory>

#include "frontends/dap/debugger_process.h"
#include "frontends/dap/editor_terminal.h"
#include "frontends/dap/job_output.h"
#include "frontends/dap/launch_arguments.h"
#include "platform/linux/procfs.h"
#include "support/log.h"
#include "support/subprocess.h"

namespace pyext::dap {
namespace {

using Clock = std::chrono::steady_clock;
using namespace std::chrono_literals;

// A shell's start-up files can take long.
constexpr auto kWaitForTerminal = 30s;
// How long the debugger may take to leave by itself. To kill it while it detaches is a risk.
constexpr auto kWaitForKill = 2s;
constexpr auto kWaitForDetach = 120s;

// This process adopts orphans, so none escapes.
void kill_descendants() {
  const auto deadline = Clock::now() + 10s;  // A process in a device's driver may not end at once.
  while (Clock::now() < deadline) {
    const std::vector<int> all = procfs::with_descendants({::getpid()});
    if (all.size() <= 1) return;
    for (const int pid : std::span(all).subspan(1)) ::kill(pid, SIGKILL);
    ::poll(nullptr, 0, 2);
    while (::waitpid(-1, nullptr, WNOHANG | __WALL) > 0) {
    }
  }
}

Descriptor take_signals() {
  sigset_t taken;
  ::sigemptyset(&taken);
  for (const int number : {SIGINT, SIGTERM, SIGHUP, SIGCHLD, SIGPIPE}) ::sigaddset(&taken, number);
  ::sigprocmask(SIG_BLOCK, &taken, nullptr);
  return Descriptor(::signalfd(-1, &taken, SFD_CLOEXEC));
}

class Relay {
 public:
  int run();

 private:
  void wait_once();
  void on_signal();
  void on_deadline();
  void read_editor();
  void on_editor_message(Json message);
  void on_request(Json request);
  void prepare_launch(Json request);
  void on_terminal();
  void launch(Json request, const std::array<std::string, 3>& streams, Environment environment);
  void refuse_launch(std::string_view why);
  void read_server();
  void on_debugger_ended();
  void pass_output_on();
  void send(Json message);
  void begin_leaving();

  Descriptor signals_ = take_signals();
  std::unique_ptr<DebuggerProcess> debugger_;  // null once it has ended
  std::string why_no_debugger_;
  MessageReader from_editor_;
  int64_t last_sent_ = 0;
  std::list<Json> unanswered_;  // the seq and the command of each
  bool can_lend_terminal_ = false;

  std::optional<Json> waiting_launch_;  // for the terminal
  std::unique_ptr<EditorTerminal> terminal_;
  std::vector<JobOutput> outputs_;
  Descriptor job_file_;
  int job_pid_ = 0;  // 0 unless one was launched, and has not ended
  bool may_be_attached_ = false;

  bool is_leaving_ = false;  // the editor has gone, or has said goodbye
  std::optional<Clock::time_point> deadline_;
};

int Relay::run() {
  try {
    debugger_ = std::make_unique<DebuggerProcess>();
  } catch (const Error& error) {
    why_no_debugger_ = error.what();
  }
  while (debugger_ || !is_leaving_) {
    try {
      wait_once();
    } catch (const std::exception& error) {
      send(output_event("important",
                        printable_lines(fmt::format("pyext: {}", error.what())) + "\n"));
      begin_leaving();
    }
  }
  // The guard must outlive a debugger that was killed, to clean up the attached process.
  if (!may_be_attached_) kill_descendants();
  return why_no_debugger_.empty() ? 0 : 1;
}

void Relay::wait_once() {
  enum Source : uint8_t { kSignals, kEditor, kServer, kDebuggerOutput, kTerminal };
  const bool must_flush = debugger_ && debugger_->has_unsent();
  std::vector<pollfd> sources{{signals_.get(), POLLIN, 0},
                              {is_leaving_ ? -1 : STDIN_FILENO, POLLIN, 0},
                              {debugger_ ? debugger_->link() : -1,
                               static_cast<int16_t>(POLLIN | (must_flush ? POLLOUT : 0)), 0},
                              {debugger_ ? debugger_->output() : -1, POLLIN, 0},
                              {terminal_ ? terminal_->descriptor() : -1, POLLIN, 0}};
  for (const JobOutput& output : outputs_) sources.push_back({output.descriptor(), POLLIN, 0});
  constexpr int kMillisecondsBetweenLooks = 100;
  ::poll(sources.data(), sources.size(), deadline_ ? kMillisecondsBetweenLooks : -1);

  pass_output_on();
  if (sources[kDebuggerOutput].revents != 0) debugger_->read_output();
  if ((sources[kServer].revents & POLLOUT) != 0) debugger_->flush();
  if ((sources[kServer].revents & ~POLLOUT) != 0) read_server();
  if (sources[kTerminal].revents != 0 && terminal_) on_terminal();
  if (sources[kEditor].revents != 0) read_editor();
  if (sources[kSignals].revents != 0) on_signal();
  if (deadline_ && Clock::now() > *deadline_) on_deadline();
}

void Relay::on_signal() {
  signalfd_siginfo signal{};
  if (::read(signals_.get(), &signal, sizeof signal) <= 0) return;
  if (signal.ssi_signo != SIGCHLD) begin_leaving();
  for (int pid = 0; (pid = ::waitpid(-1, nullptr, WNOHANG)) > 0;) {
    if (debugger_ && pid == debugger_->pid()) on_debugger_ended();
  }
}

void Relay::on_deadline() {
  deadline_.reset();
  if (is_leaving_ && debugger_) ::kill(debugger_->pid(), SIGKILL);
  if (waiting_launch_)
    refuse_launch(R"(the editor's terminal did not start. Set "console" to "internalConsole".)");
}

void Relay::read_editor() {
  if (!from_editor_.read_from(STDIN_FILENO)) begin_leaving();
  while (!is_leaving_) {
    try {
      std::optional<Json> message = from_editor_.take();
      if (!message) return;
      on_editor_message(std::move(*message));
    } catch (const Error& error) {
      // No response can name a request that has no number.
      send(output_event(
          "important",
          fmt::format("pyext has ignored a message of the editor, as {}\n", error.what())));
    }
  }
}

void Relay::on_editor_message(Json message) {
  log::trace("from the editor: {}", message.dump());
  if (message["type"] == "response") {
    if (waiting_launch_ && message["success"] == false)
      refuse_launch(
          fmt::format("the editor cannot open a terminal: {}", message["message"].dump()));
    return;
  }
  const Json request{{"seq", argument<int64_t>(message, "seq")}, {"command", message["command"]}};
  try {
    if (message["type"] != "request") throw Error(R"(its "type" must be "request".)");
    argument<std::string>(message, "command");
    message["arguments"] =
        optional_argument<Json::object_t>(message, "arguments").value_or(Json::object_t());
    unanswered_.push_back(request);
    on_request(std::move(message));
  } catch (const std::exception& error) {
    send(failure(request, error.what()));
  }
}

void Relay::on_request(Json request) {
  const std::string command = request["command"];
  if (command == "disconnect") {
    begin_leaving();  // The response follows when the debugger has ended.
    if (!debugger_) send(response(request, {}));
    return;
  }
  if (!debugger_) throw Error(why_no_debugger_);
  if (command == "initialize")
    can_lend_terminal_ = request["arguments"]["supportsRunInTerminalRequest"] == true;
  if (command == "launch") {
    prepare_launch(std::move(request));
    return;
  }
  if (command == "attach" && job_pid_ == 0) may_be_attached_ = true;
  debugger_->send(request);
}

void Relay::prepare_launch(Json request) {
  if (waiting_launch_ || job_pid_ != 0) throw Error("this session has a program already.");
  const Json& arguments = request["arguments"];
  const auto console =
      optional_argument<std::string>(arguments, "console").value_or("internalConsole");
  if (console != "internalConsole" && console != "integratedTerminal" &&
      console != "externalTerminal")
    throw Error("\"console\" must be internalConsole, integratedTerminal or externalTerminal.");
  if (console == "internalConsole" || !can_lend_terminal_) {
    outputs_.clear();
    for (const std::string_view category : {"stdout", "stderr"}) outputs_.emplace_back(category);
    Environment environment = own_environment();
    environment["TERM"] = "dumb";
    launch(std::move(request), {"/dev/null", outputs_[0].path(), outputs_[1].path()}, environment);
    return;
  }
  const auto folder = optional_argument<std::string>(arguments, "cwd").value_or("");
  terminal_ = std::make_unique<EditorTerminal>();
  send({{"type", "request"},
        {"command", "runInTerminal"},
        {"arguments",
         {{"kind", console == "externalTerminal" ? "external" : "integrated"},
          {"title", "pyext"},
          {"cwd", folder.starts_with('/') && ::access(folder.c_str(), X_OK) == 0 ? folder : ""},
          {"args", terminal_->command()}}}});
  waiting_launch_ = std::move(request);
  deadline_ = Clock::now() + kWaitForTerminal;
}

void Relay::on_terminal() {
  if (terminal_->is_lent()) {
    const int signal = terminal_->take_signal();
    if (job_pid_ != 0) ::kill(-job_pid_, signal);
    return;
  }
  try {
    const auto lent = terminal_->accept();
    if (!lent || !waiting_launch_ || !debugger_) return;
    launch(*waiting_launch_, {lent->path, lent->path, lent->path}, lent->environment);
    waiting_launch_.reset();
    deadline_.reset();
  } catch (const std::exception& error) {
    refuse_launch(error.what());
  }
}

void Relay::launch(Json request, const std::array<std::string, 3>& streams,
                   Environment environment) {
  Job job = job_of(request["arguments"], std::move(environment));
  job.streams = streams;
  job_file_ = Descriptor(::memfd_create("job", MFD_CLOEXEC));
  write_all(job_file_.get(), job.packed());
  request["arguments"]["job"] = fmt::format("/proc/{}/fd/{}", ::getpid(), job_file_.get());
  debugger_->send(request);
}

void Relay::refuse_launch(std::string_view why) {
  if (waiting_launch_) send(failure(*waiting_launch_, why));
  waiting_launch_.reset();
  terminal_.reset();
}

void Relay::read_server() {
  debugger_->receive();
  while (std::optional<Json> message = debugger_->take_message()) {
    pass_output_on();
    const std::string name = message->value("event", "");
    if (name == "process" && message->at("body").at("startMethod") == "launch") {
      job_pid_ = message->at("body").at("systemProcessId");
      may_be_attached_ = false;
    }
    if (name == "exited") job_pid_ = 0;
    send(std::move(*message));
  }
}

void Relay::on_debugger_ended() {
  for (pollfd link{debugger_->link(), POLLIN, 0}; ::poll(&link, 1, 0) > 0;
       link.fd = debugger_->link())
    read_server();
  if (!is_leaving_) why_no_debugger_ = debugger_->why_it_ended();
  debugger_->read_output();
  debugger_.reset();
  job_pid_ = 0;
  if (!may_be_attached_) kill_descendants();
  pass_output_on();
  waiting_launch_.reset();
  terminal_.reset();
  for (const Json& request : std::list(unanswered_)) {
    send(request["command"] == "disconnect"
             ? response(request, {})
             : failure(request, is_leaving_ ? "the session has ended." : why_no_debugger_));
  }
  if (is_leaving_ || last_sent_ == 0) return;
  send(output_event("important", printable_lines(why_no_debugger_) + "\n"));
  send(event("terminated"));
}

void Relay::pass_output_on() {
  for (JobOutput& output : outputs_) {
    if (const std::string text = output.take(); !text.empty())
      send(output_event(output.category(), text));
  }
}

void Relay::send(Json message) {
  if (message["type"] == "response") {
    const auto found = std::ranges::find_if(
        unanswered_, [&](const Json& request) { return request["seq"] == message["request_seq"]; });
    if (found != unanswered_.end()) unanswered_.erase(found);
  }
  message["seq"] = ++last_sent_;
  const std::string bytes = framed(message);
  log::trace("to the editor: {}", std::string_view(bytes).substr(bytes.find('{')));
  if (!write_all(STDOUT_FILENO, bytes)) begin_leaving();
}

void Relay::begin_leaving() {
  if (std::exchange(is_leaving_, true) || !debugger_) return;
  debugger_->end_input();
  deadline_ = Clock::now() + (may_be_attached_ ? kWaitForDetach : kWaitForKill);
}

}  // namespace

// An editor may kill the process that it has started, with its whole group. So the relay is a child
// in a session of its own, and takes the end of its parent as the end of the editor.
int run_adapter() {
  keep_child_statuses();
  const int parent = ::getpid();
  const int relay = ::fork();
  if (relay < 0) throw Error("cannot start the debug adapter: {}", errno_text(errno));
  if (relay > 0) {
    for (const int number : {SIGINT, SIGTERM, SIGHUP}) std::signal(number, SIG_DFL);
    return child_succeeds(relay) ? 0 : 1;
  }
  ::setsid();
  Relay session;
  ::prctl(PR_SET_PDEATHSIG, SIGTERM);
  ::prctl(PR_SET_CHILD_SUBREAPER, 1);
  return ::getppid() == parent ? session.run() : 1;
}

}  // namespace pyext::dap
