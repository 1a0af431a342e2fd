#include "frontends/commands/inspect.h"

#include <chrono>
#include <utility>

#include "apps/save/destination.h"
#include "frontends/commands/table.h"
#include "inspect/cpython/presence.h"
#include "inspect/diagnose/diagnose.h"
#include "inspect/diagnose/live_state.h"
#include "inspect/diagnose/progress.h"
#include "inspect/report/job_summary.h"
#include "inspect/report/stack_json.h"
#include "inspect/report/stack_text.h"
#include "inspect/target/live_process.h"
#include "packs/cuda/dump_request.h"
#include "support/descriptors.h"
#include "support/text.h"

namespace pyext {
namespace {

// A shorter pause for commands is not worth a line.
constexpr std::chrono::duration<double> kPauseWorthMention(0.1);

TextOptions text_options_for(const InspectOptions& options, const Output& output) {
  return {output.style, options.full, true, options.folding};
}

}  // namespace

void run_command_lines(Program& program, const InspectOptions& options, const Output& output) {
  Context context(program, output);
  if (!options.thread.empty()) context.select_thread(options.thread);
  for (std::string_view line : options.commands) {
    std::string_view name = take_word(line);
    if (name == "pyext") name = take_word(line);
    run_command(context, name, line);
  }
}

void print_process_heading(int pid, const InspectOptions& options, const Output& output) {
  if (options.as_job && !contains(options.commands[0], "--json"))
    output.write(output.style.heading(fmt::format("== process {}", pid)) + "\n");
}

void print_stacks(std::vector<ProcessStacks> processes,
                  std::span<const UnreadableProcess> unreadable, const InspectOptions& options,
                  const Output& output) {
  const TextOptions text = text_options_for(options, output);
  if (options.json) {
    output.write(stacks_as_json(processes, unreadable, options.hang_seconds));
  } else if (!options.as_job) {
    for (const ProcessStacks& each : processes)
      output.write((&each == processes.data() ? "" : "\n") + stacks_as_text(each, text));
  } else if (!processes.empty()) {
    JobSummary summary(options.hang_seconds);
    for (ProcessStacks& each : processes) summary.add(std::move(each));
    output.write(summary.text(text));
  }
}

void Inspector::prepare(const std::vector<int>& pids) {
  if (options_.watch_seconds > 0) {
    std::vector<int> processes(pids.size());
    std::ranges::transform(pids, processes.begin(), procfs::process_of);
    progress_ = diagnose::watch_progress(processes, options_.watch_seconds, binaries_);
  }
  if (options_.as_job && (options_.commands.empty() || options_.saves()))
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
    take_up(process, false);
  }
}

bool Inspector::runs_python(Target& target) {
  Process process(target, binaries_);
  return cpython::has_python(process);
}

void Inspector::inspect(Target& target) {
  ++found_;
  if (!options_.commands.empty()) print_process_heading(target.info().pid, options_, output_);
  take_up(target, !options_.commands.empty());
}

void Inspector::take_up(Target& target, bool runs_commands) {
  const bool saves = options_.saves();
  if (runs_commands && !saves) {
    Program program(target, binaries_);
    run_commands(target,
                 [&](const RunCommands& run) { target.while_stopped([&] { run(program); }); });
    return;
  }
  ProcessStacks stacks =
      saves ? record(target, runs_commands)
            : diagnose::examine(target, binaries_, options_.detail(), options_.locals_length());
  std::ranges::move(progress_[stacks.pid], std::back_inserter(stacks.findings));
  if (!holds_text() && options_.commands.empty()) {
    if (std::exchange(printed_, true)) output_.write("\n");
    output_.write(stacks_as_text(stacks, text_options_for(options_, output_)));
  }
  if (holds_text() || saves) held_.push_back(std::move(stacks));
}

ProcessStacks Inspector::record(Target& target, bool runs_commands) {
  std::optional<diagnose::LiveState> state;
  if (const auto* live = dynamic_cast<const LiveProcess*>(&target)) state.emplace(live->pid());
  save::SaveOptions options = options_.save;
  if (options.without_values) options.data_bytes = 0;
  save::Recording recording(target, binaries_, options, options_.length);
  if (runs_commands) {
    // A command that fails must not cost the snapshot.
    run_commands(target, [&](const RunCommands& run) {
      recording.copy([&](Program& program) {
        try {
          run(program);
        } catch (const Error& error) {
          failed_commands_.emplace_back(error.what());
        }
      });
    });
  } else {
    recording.copy();
  }
  ProcessStacks stacks = recording.read_stacks(options_.detail(), options_.locals_length());
  if (state) state->add_to(stacks);
  recording.diagnose(stacks);
  recorded_.insert_or_assign(stacks.pid, recording.finish());
  return stacks;
}

// All commands see one stop. Their output waits until the process runs again, since a pager that
// stops reading would otherwise keep it frozen.
void Inspector::run_commands(Target& target, const std::function<void(const RunCommands&)>& pause) {
  std::string text;
  Output held = output_;
  held.write = [&](std::string_view more) { text += more; };
  const auto start = std::chrono::steady_clock::now();
  bool has_paused = false;
  try {
    pause([&](Program& program) {
      has_paused = target.stands_still() && !target.identity().empty();
      run_command_lines(program, options_, held);
    });
  } catch (const Error&) {
    output_.write(text);
    throw;
  }
  const std::chrono::duration<double> length = std::chrono::steady_clock::now() - start;
  output_.write(text);
  // py-memory says so itself.
  if (has_paused && length >= kPauseWorthMention &&
      !contains(options_.commands.back(), "py-memory"))
    remark_(fmt::format("process {} was paused for {:.2f} s.", target.info().pid, length.count()));
}

void Inspector::save() {
  snapshot::Snapshot snapshot{{}, unreadable_, options_.as_job, options_.hang_seconds};
  for (ProcessStacks& stacks : held_) {
    auto recorded = recorded_.extract(stacks.pid);
    if (!recorded) continue;  // Its pid was given twice.
    save::attach_report(recorded.mapped(), std::move(stacks), options_.locals_length());
    snapshot.processes.push_back(std::move(recorded.mapped()));
  }
  if (!snapshot.processes.empty()) remark_(save::store(std::move(snapshot), options_.save));
}

void Inspector::finish() {
  if (options_.as_job && found_ == 0 && !options_.json) {
    throw Error(unreadable_.empty() ? "none of these processes runs Python."
                                    : "none of the processes that could be read runs Python.");
  }
  if (options_.as_job) diagnose::complete_job(held_, kernel_waits_);
  if (options_.dumps_gpu) lacks_gpu_ = !cuda::add_running_kernels(held_, binaries_, remark_);
  const bool saves = options_.saves();
  if (options_.commands.empty() && (options_.as_job || (holds_text() && !held_.empty())))
    print_stacks(saves ? held_ : std::exchange(held_, {}), unreadable_, options_, output_);
  if (saves) save();
  if (failed_commands_.empty()) return;
  for (size_t i = 1; i < failed_commands_.size(); ++i) remark_(failed_commands_[i - 1]);
  throw Error(failed_commands_.back());
}

}  // namespace pyext
