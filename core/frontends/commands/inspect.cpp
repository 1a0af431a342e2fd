#include "frontends/commands/inspect.h"

#include <utility>

#include "frontends/commands/table.h"
#include "inspect/cpython/presence.h"
#include "inspect/diagnose/diagnose.h"
#include "inspect/diagnose/job_role.h"
#include "inspect/diagnose/progress.h"
#include "inspect/report/job_summary.h"
#include "inspect/report/stack_json.h"
#include "inspect/report/stack_text.h"
#include "inspect/target/live_process.h"
#include "support/descriptors.h"
#include "support/text.h"

namespace pyext {

void Inspector::inspect_live(int pid, bool pauses) {
  if (descriptors_are_scarce()) binaries_ = {};
  // The process's memory and folders, and a library that is being looked for. With fewer, files
  // would seem to be missing.
  constexpr int kDescriptorsForOneProcess = 6;
  require_descriptors(kDescriptorsForOneProcess);
  std::vector<Finding> progress;
  if (options_.watch_seconds > 0)
    progress =
        diagnose::watch_progress(LiveProcess(pid).info().pid, options_.watch_seconds, binaries_);
  // It is opened after the watch, during which it may have started another program.
  LiveProcess process(pid);
  if (!pauses || options_.watch_seconds > 0) process.never_pause();
  inspect(process, std::move(progress));
}

void Inspector::inspect(Target& target, std::vector<Finding> progress) {
  if (options_.as_job) {
    Process process(target, binaries_);
    if (!cpython::has_python(process)) return;
  }
  ++found_;
  if (!options_.commands.empty()) {
    if (options_.as_job && !contains(options_.commands[0], "--json")) {
      output_.write(output_.style.heading(fmt::format("== process {}", target.info().pid)) + "\n");
    }
    run_commands(target);
    return;
  }
  ProcessStacks stacks =
      diagnose::examine(target, binaries_, detail_for(options_.full || options_.json),
                        options_.locals ? std::optional(options_.length) : std::nullopt);
  std::ranges::move(progress, std::back_inserter(stacks.findings));
  if (options_.json || options_.as_job) {
    held_.push_back(std::move(stacks));
    return;
  }
  if (std::exchange(printed_, true)) output_.write("\n");
  output_.write(stacks_as_text(stacks, {output_.style, options_.full, true}));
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
  if (options_.as_job) diagnose::settle_ranks(held_);
  if (options_.json) {
    if (!held_.empty() || options_.as_job) output_.write(stacks_as_json(held_, unreadable_));
  } else if (!held_.empty()) {
    JobSummary summary;
    for (ProcessStacks& process : held_) summary.add(std::move(process));
    output_.write(summary.text({output_.style, options_.full, true}));
  }
}

}  // namespace pyext
