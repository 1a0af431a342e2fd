#include "frontends/compat/py_spy_dump.h"

#include <fmt/ranges.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <set>

#include "frontends/compat/short_paths.h"
#include "frontends/compat/trace_output.h"
#include "inspect/cpython/presence.h"
#include "inspect/target/core_file.h"
#include "inspect/target/live_process.h"
#include "platform/linux/procfs.h"
#include "support/descriptors.h"
#include "support/interrupt.h"
#include "support/text.h"

namespace pyext::compat {
namespace {

// Each once, and with the target's own notes if those are wanted.
void report_notes(const ProcessTrace& trace, std::vector<std::string> notes,
                  const DumpOutput& output) {
  notes.insert(notes.end(), trace.notes.begin(), trace.notes.end());
  std::set<std::string_view> seen;
  for (const std::string& note : notes) {
    if (seen.insert(note).second) output.warn(note);
  }
}

std::string process_line(int pid) {
  const std::string command = fmt::format("{}", fmt::join(procfs::arguments(pid), " "));
  return fmt::format("Process {}: {}\n", pid, printable(command));
}

std::string live_heading(const ProcessTrace& trace, int parent) {
  std::error_code ignored;
  const auto program =
      std::filesystem::read_symlink(fmt::format("/proc/{}/exe", trace.pid), ignored);
  return fmt::format("{}Python v{} ({})\n{}\n", process_line(trace.pid),
                     printable(trace.python_version), printable(program.string()),
                     parent != 0 ? "Parent " + process_line(parent) : "");
}

// To be asked before the pause, during which no thread runs.
std::set<int> running_threads(int pid) {
  std::set<int> running;
  for (const int tid : procfs::thread_ids(pid)) {
    if (procfs::status(pid, tid, "State") == "R") running.insert(tid);
  }
  return running;
}

// Each process comes just before those below it. A pair is a process and its parent.
std::vector<std::pair<int, int>> processes_below(int root) {
  std::multimap<int, int> children;
  for (const int pid : procfs::with_descendants({root})) {
    if (pid != root && pid != ::getpid()) children.emplace(procfs::number(pid, pid, "PPid"), pid);
  }
  std::vector<std::pair<int, int>> found;
  const std::function<void(int)> add = [&](int parent) {
    for (auto [child, end] = children.equal_range(parent); child != end; ++child) {
      found.emplace_back(child->second, parent);
      add(child->second);
    }
  };
  add(root);
  return found;
}

class LiveDumper {
 public:
  LiveDumper(const DumpOptions& options, const DumpOutput& output)
      : options_(options), output_(output) {}

  // `parent` is 0 for the process that the user has named.
  void dump(LiveProcess& target, int parent) {
    if (options_.nonblocking) target.never_pause();
    if (descriptors_are_scarce()) binaries_ = {};
    Process process(target, binaries_);
    if (parent != 0 && !cpython::has_python(process)) return;

    const std::set<int> running = running_threads(target.pid());
    ProcessTrace trace = read_trace(process, options_.request);
    for (ThreadTrace& thread : trace.threads)
      thread.is_active = thread.tid == 0 || running.contains(thread.tid);
    if (options_.full_paths) {
      keep_full_paths(trace);
    } else {
      shorten_paths(trace, target.files());
    }

    constexpr size_t kRuleWidth = 80;
    if (parent != 0) output_.write("\n" + std::string(kRuleWidth, '-') + "\n");
    output_.write(options_.json ? threads_as_json(trace)
                                : live_heading(trace, parent) + threads_as_text(trace, true));
    // The target's notes say why it was not paused, which is no news after --nonblocking.
    report_notes(trace, options_.nonblocking ? std::vector<std::string>() : target.info().notes,
                 output_);
  }

  // Returns false if a process that is still there could not be read.
  bool dump_child(int pid, int parent) {
    try {
      LiveProcess target(pid);
      dump(target, parent);
    } catch (const Error& error) {
      if (procfs::has_exited(pid, pid)) return true;
      output_.warn(fmt::format("skipped process {}: {}", pid, error.what()));
      return false;
    }
    return true;
  }

 private:
  const DumpOptions& options_;
  const DumpOutput& output_;
  BinaryCache binaries_;
};

}  // namespace

bool dump_live(int pid, const DumpOptions& options, const DumpOutput& output) {
  if (options.request.native && options.nonblocking)
    throw Error("--native must pause the process, so it does not go with --nonblocking.");
  LiveDumper dumper(options, output);
  LiveProcess target(pid);
  dumper.dump(target, 0);
  // Callers parse one array, and py-spy puts only the named process in it.
  if (!options.subprocesses || options.json) return true;
  bool complete = true;
  for (const auto& [child, parent] : processes_below(target.pid())) {
    check_interrupt_now();
    complete = dumper.dump_child(child, parent) && complete;
  }
  return complete;
}

void dump_core(const std::string& path, const DumpOptions& options, const DumpOutput& output) {
  if (options.request.native)
    throw Error("--core does not go with --native. `pyext core` shows a core's native frames.");
  if (options.subprocesses) throw Error("a core holds one process, so it has no --subprocesses.");
  CoreFile core(path, {});
  BinaryCache binaries;
  Process process(core, binaries);
  const ProcessTrace trace = read_trace(process, options.request);
  if (options.json) {
    output.write(threads_as_json(trace));
  } else {
    output.write(fmt::format("Signal {}: {}\nProcess {}: {}\nPython v{}\n\n{}",
                             core.crash().value_or(Crash()).signal, printable(path), trace.pid,
                             printable(core.program_path()), printable(trace.python_version),
                             threads_as_text(trace, false)));
  }
  report_notes(trace, core.info().notes, output);
}

}  // namespace pyext::compat
