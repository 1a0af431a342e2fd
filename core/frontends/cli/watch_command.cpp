#include <sys/stat.h>
#include <unistd.h>

#include "apps/run/watcher.h"
#include "frontends/cli/program.h"
#include "frontends/commands/inspect.h"
#include "inspect/target/live_process.h"
#include "platform/linux/procfs.h"

namespace pyext::cli {
namespace {

std::string dump_tracees(const std::vector<int>& pids, bool locals, bool as_job) {
  std::string json;
  Inspector inspector({.json = true, .locals = locals, .as_job = as_job},
                      {[&](std::string_view text) { json += text; }}, report_failure);
  for (const int pid : pids) {
    try {
      LiveProcess process(pid, LiveProcess::Traced{});
      inspector.inspect(process);
    } catch (const Error& error) {
      if (pid == pids.front()) throw;
      if (!procfs::has_exited(pid, pid))
        inspector.add_unreadable({pid, host_name(), procfs::name(pid, pid), error.what()});
    }
  }
  inspector.finish();
  return json;
}

}  // namespace

void add_watch_command(CLI::App& app) {
  static run::WatchOptions options{.dump = dump_tracees};
  CLI::App* command = app.add_subcommand("watch")->group("");
  command->add_option("PID", options.pid)->required();
  command->add_option("--report", options.report.path);
  command->add_flag_callback("--locals", [] { options.report.locals_length = kListedLength; });
  command->add_flag("--full", options.report.full);
  command->add_option_function<double>("--timeout",
                                       [](double seconds) { options.timeout = seconds; });
  command->callback([] {
    // `pyext watch PID` is a likely slip for `pyext dump --watch S PID`.
    struct stat input{};
    if (::fstat(STDIN_FILENO, &input) != 0 || !S_ISSOCK(input.st_mode))
      throw CLI::ValidationError("Only pyext_debug.enable() runs this. Try `pyext dump --watch`");
    run::start_watcher(options);
  });
}

}  // namespace pyext::cli
