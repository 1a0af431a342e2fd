#include "frontends/commands/inspect.h"

#include <utility>

#include "frontends/commands/table.h"
#include "inspect/cpython/presence.h"
#include "inspect/diagnose/diagnose.h"
#include "inspect/diagnose/progress.h"
#include "inspect/report/job_summary.h"
#include "inspect/report/stack_json.h"
#include "inspect/report/stack_text.h"
#include "inspect/target/live_process.h"
#include "support/descriptors.h"
#include "support/text.h"

namespace pyext {

void Inspector::prepare(const std::vector<int>& pids) {
  if (options_.watch_seconds > 0) {
    std::vector<int> processes(pids.size());
    std::ranges::transform(pids, processes.begin(), procfs::process_of);
    progress_ = diagnose::watch_progress(processes, options_.watch_seconds, binaries_);
  }
  if (options_.as_job && options_.commands.empty())
    kernel_waits_ = diagnose::read_kernel_waits(pids);
}

void Inspector::inspect_live(int pid, bool pauses) {
  if (descriptors_are_scarce()) binaries_ = {};
  // The process's memory and folders, and a library that is being looked for. With fewer, files
  // would seem to be missing.
  constexpr int kDescriptorsForOneProcess = 6;
  require_descriptors(kDescriptorsForOneProcess);
  LiveProcess process(pid);
  if (!pauses || options_.watch_seconds > 0) process.never_pause();
  if (!options_.as_job || runs_python(process)) {
    inspect(process);
  } else if (options_.with_helpers &&
             std::ranges::count(held_, procfs::number(pid, pid, "PPid"), &ProcessStacks::pid) > 0) {
    // A pause ends some system calls with EINTR. Python retries those, but not every program does.
    process.never_pause();
    add_stacks(process);
  }
}

bool Inspector::runs_python(Target& target) {
  Process process(target, binaries_);
  return cpython::has_python(process);
}

void Inspector::inspect(Target& target) {
  ++found_;
  if (!options_.commands.empty()) {
    if (options_.as_job && !contains(options_.commands[0], "--json")) {
      output_.write(output_.style.heading(fmt::format("== process {}", target.info().pid)) + "\n");
    }
    run_commands(target);
  } else {
    add_stacks(target);
  }
}

void Inspector::add_stacks(Target& target) {
  ProcessStacks stacks =
      diagnose::examine(target, binaries_, detail_for(options_.full || options_.json),
                        options_.locals ? std::optional(options_.length) : std::nullopt);
  std::ranges::move(progress_[stacks.pid], std::back_inserter(stacks.findings));
  if (options_.json || options_.as_job) {
    held_.push_back(std::move(stacks));
    return;
  }
  if (std::exchange(printed_, true)) output_.write("\n");
  output_.write(stacks_as_text(stacks, {output_.style, options_.full, true, options_.folding}));
}

// All commands see one stop. Their output waits until the process runs again, since a pager that
// stops reading would otherwise keep it frozen.
void Inspector::run_commands(Target& target) {
  std::string text;
  Output held = output_;
  held.write = [&](std::string_view more) { text += more; };
  Program program(target, binaries_);
  Context context(program, held);
  try {
    target.while_stopped([&] {
      if (!options_.thread.empty()) context.select_thread(options_.thread);
      for (std::string_view line : options_.commands) {
        std::string_view name = take_word(line);
        if (name == "pyext") name = take_word(line);
        run_command(context, name, line);
      }
    });
  } catch (const Error&) {
    output_.write(text);
    throw;
  }
  output_.write(text);
}

void Inspector::finish() {
  if (options_.as_job && found_ == 0 && !options_.json) {
    throw Error(unreadable_.empty() ? "none of these processes runs Python."
                                    : "none of the processes that could be read runs Python.");
  }
  if (options_.as_job) diagnose::complete_job(held_, kernel_waits_);
  if (options_.json) {
    if (!held_.empty() || options_.as_job)
      output_.write(stacks_as_json(held_, unreadable_, options_.hang_seconds));
  } else if (!held_.empty()) {
    JobSummary summary(options_.hang_seconds);
    for (ProcessStacks& process : held_) summary.add(std::move(process));
    output_.write(summary.text({output_.style, options_.full, true, options_.folding}));
  }
}

}  // namespace pyext
