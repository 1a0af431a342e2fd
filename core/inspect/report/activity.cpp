#include "inspect/report/activity.h"

#include <algorithm>

#include "inspect/report/stack_text.h"
#include "inspect/stack/library_path.h"
#include "support/file.h"

namespace pyext {
namespace {

constexpr size_t kLongestSummaryCommand = 60;

// By the value of the Suspension.
constexpr std::array<std::string_view, 4> kSuspensionWords{"", "stopped by a signal ",
                                                           "stopped by a debugger ", "frozen "};

std::string file_and_line(const Site& site) {
  return fmt::format("{}:{}", library_path(site.file).value_or(base_name(site.file)), site.line);
}

// Of the first thread, or in a deadlock of the first that is a part of it.
std::string place_of(const ProcessStacks& process) {
  auto thread = process.threads.begin();
  const auto deadlock = std::ranges::find(process.findings, "deadlock", &Finding::kind);
  if (!process.crash && !process.death && deadlock != process.findings.end()) {
    thread = std::ranges::find_if(process.threads, [&](const ThreadStack& each) {
      return std::ranges::count(deadlock->tids, each.tid) > 0;
    });
  }
  const Frame* frame =
      thread == process.threads.end() ? nullptr : innermost_own_frame(thread->frames);
  if (!frame)
    return process.command.empty() ? "in native code"
                                   : "running " + command_text(process, kLongestSummaryCommand);
  return fmt::format("in {} at {}", frame->site->function, file_and_line(*frame->site));
}

// Of the thread that still stands where the awaited operation was issued, or else of the first.
const Frame* frame_of_wait(const ProcessStacks& process) {
  const ProcessGroup* group = awaited_group(process.role);
  for (const ThreadStack& thread : process.threads) {
    const Frame* frame = group ? innermost_own_frame(thread.frames) : nullptr;
    if (frame && std::ranges::any_of(group->operations, [&](const Operation& each) {
          return each.is_awaited && each.place.line == frame->site->line &&
                 each.place.file == frame->site->file;
        }))
      return frame;
  }
  return process.threads.empty() ? nullptr : innermost_own_frame(process.threads[0].frames);
}

// Empty if it has not failed.
std::string failure_of(const ProcessStacks& process) {
  if (process.crash) return "crashed with " + signal_name(process.crash->signal);
  if (const std::optional<Death>& death = process.death) {
    return death->status ? fmt::format("exited with status {}", *death->status)
                         : "died of " + signal_name(death->signal);
  }
  return std::ranges::count(process.findings, "deadlock", &Finding::kind) > 0 ? "deadlocked" : "";
}

}  // namespace

Activity activity_of(const ProcessStacks& process) {
  if (const std::string failure = failure_of(process); !failure.empty())
    return {.start = failure + " " + place_of(process), .is_failure = true};
  const std::string stopped(kSuspensionWords.at(static_cast<size_t>(process.suspension)));
  if (process.role.collective.empty()) return {.start = stopped + place_of(process)};
  const Frame* frame = frame_of_wait(process);
  return {.start = stopped + "in " + process.role.collective,
          .end = frame ? " (" + file_and_line(*frame->site) + ")" : "",
          .is_collective = true};
}

}  // namespace pyext
