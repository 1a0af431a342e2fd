#include "frontends/dap/start.h"

#include <unistd.h>

#include <csignal>
#include <filesystem>

#include "apps/setup/launch.h"
#include "inspect/target/core_file.h"
#include "inspect/target/live_process.h"
#include "platform/linux/procfs.h"
#include "support/environment.h"
#include "support/folders.h"
#include "support/log.h"
#include "support/shell.h"
#include "support/text.h"

namespace pyext::dap {
namespace {

Driver::Options driver_options(const Json& arguments) {
  Driver::Options options{{SIGHUP,  SIGINT,  SIGQUIT,   SIGUSR1, SIGUSR2,  SIGPIPE, SIGALRM,
                           SIGTERM, SIGCHLD, SIGCONT,   SIGTSTP, SIGTTIN,  SIGTTOU, SIGURG,
                           SIGXCPU, SIGXFSZ, SIGVTALRM, SIGPROF, SIGWINCH, SIGIO,   SIGPWR},
                          optional_argument<bool>(arguments, "subProcess").value_or(true) &&
                              !optional_argument<bool>(arguments, "noDebug").value_or(false)};
  for (int number = SIGRTMIN; number <= SIGRTMAX; ++number)
    options.passed_signals.push_back(number);
  return options;
}

// The editor may add a breakpoint at any time, so workers are followed also while there is none.
int follow_program(const Driver::Options& options, Services& services) {
  int pid = 0;
  services.with_context([&](Context& context) {
    pid = context.stop().process().target().info().pid;
    context.controller().requests().follows_all_children = options.follows_children;
    context.controller().arm(context.host());
  });
  return pid;
}

// break-why looks near the working folder.
void work_in(const std::string& folder) {
  if (::chdir(folder.c_str()) != 0) log::debug("could not enter {}: {}", folder, errno_text(errno));
}

// One of them runs first.
std::vector<std::string> entry_files(const Job& job) {
  if (job.module.empty()) return {job.script};
  std::string path = job.module;
  std::ranges::replace(path, '.', '/');
  return {path + ".py", path + "/__main__.py"};
}

// An editor's process picker gives it as a text.
int process_id(const Json& arguments) {
  if (!arguments.at("processId").is_string()) return argument<int>(arguments, "processId");
  const auto text = argument<std::string>(arguments, "processId");
  const std::optional<uint64_t> number = parse_unsigned(trim(text));
  if (!number || *number > INT32_MAX)
    throw Error(R"("processId" must be a number, not "{}".)", text);
  return static_cast<int>(*number);
}

void name_earlier_workers(int pid, Services& services) {
  constexpr size_t kMostListed = 10;
  std::vector<std::string> workers;
  for (const int each : procfs::with_descendants({pid})) {
    std::error_code ignored;
    if (each != pid && std::filesystem::equivalent(fmt::format("/proc/{}/exe", each),
                                                   fmt::format("/proc/{}/exe", pid), ignored))
      workers.push_back(std::to_string(each));
  }
  if (workers.empty()) return;
  services.print(fmt::format(
      "No breakpoint hits in the workers that run already: {}. To debug one, attach to its id.\n",
      list_some(workers, kMostListed)));
}

Started attach_to_process(const Json& arguments, Services& services) {
  const int given = process_id(arguments);
  if (given <= 0) throw Error("\"processId\" must be a process's id, not {}.", given);
  const int pid = LiveProcess(given).info().pid;  // This says why if it cannot be read.
  if (pid == ::getpid() || pid == ::getppid())
    throw Error("process {} is a part of this debug session. Choose a Python process.", pid);
  if (const int tracer = procfs::tracer_of(pid); tracer != 0) {
    throw Error("process {} is traced by {} ({}) already. End that first.", pid,
                procfs::name(tracer, tracer), procfs::process_of(tracer));
  }
  const Driver::Options options = driver_options(arguments);
  work_in(fmt::format("/proc/{}/cwd", pid));
  services.driver.attach(pid, options);
  // At a logout the relay gets these too, and then ends the session in good order. The debugger
  // would quit at once, and could leave its breakpoints in the process.
  for (const int number : {SIGTERM, SIGHUP}) std::signal(number, SIG_IGN);
  name_earlier_workers(pid, services);
  return {Started::How::kAttached, follow_program(options, services), procfs::name(pid, pid)};
}

// The debugger needs the program beside the core, and the core names it.
std::string program_of_core(const std::string& path) {
  std::string program = CoreFile(path, {}).program_path();
  if (read_file(path, 4) != "\177ELF")
    throw Error("{} is packed, and a debugger cannot read that. Unpack it first.", path);
  return program;
}

Started open_core_file(const Json& arguments, Services& services) {
  const std::filesystem::path folder =
      optional_argument<std::string>(arguments, "cwd").value_or("");
  const auto file = [&](const char* key) -> std::string {
    return File::open(std::filesystem::absolute(folder /
                                                expand_home(argument<std::string>(arguments, key))))
        .path();
  };
  const std::string path = file("coreFile");
  std::string program = program_of_core(path);
  if (!file_id(program)) {
    const auto python = optional_argument<std::string>(arguments, "python");
    if (!python) {
      throw Error(
          "the core's program, {}, is not here. Give a copy of it in \"python\", or use `pyext "
          "core`.",
          program);
    }
    program = resolve_command({*python})[0];
  }
  services.driver.open_core(path, program,
                            arguments.contains("gpuCoreFile") ? file("gpuCoreFile") : "");
  Started started{Started::How::kCore, 0, std::string(base_name(path))};
  services.with_context(
      [&](Context& context) { started.pid = context.stop().process().target().info().pid; });
  return started;
}

}  // namespace

Started launch_program(const Json& arguments, Services& services) {
  const auto job_file = argument<std::string>(arguments, "job");
  const Job job = Job::unpack(job_file);
  const Driver::Options options = driver_options(arguments);
  work_in(job.folder);
  services.driver.launch(job,
                         fmt::format("{} dap --start {} --program",
                                     shell::quoted(share_folder() + "/../../bin/pyext"), job_file),
                         options);
  return {Started::How::kLaunched, follow_program(options, services), job.script + job.module,
          entry_files(job)};
}

Started attach_to_program(const Json& arguments, Services& services) {
  const auto has = [&](const char* key) { return !arguments.value(key, Json()).is_null(); };
  if (has("processId") == has("coreFile")) throw Error(R"(give either "processId" or "coreFile".)");
  return has("coreFile") ? open_core_file(arguments, services)
                         : attach_to_process(arguments, services);
}

}  // namespace pyext::dap
