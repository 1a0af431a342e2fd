#include "inspect/report/stack_signature.h"

#include <set>

#include "inspect/report/crash_signature.h"
#include "inspect/stack/library_path.h"
#include "support/digest.h"
#include "support/file.h"

namespace pyext {
namespace {

enum class CountedFrames : uint8_t { kPython, kAll };

uint64_t frames_signature(std::span<const Frame> frames, CountedFrames counted) {
  uint64_t digest = 0;
  for (const Frame& frame : frames) {
    const Site& site = *frame.site;
    if (counted == CountedFrames::kPython && !is_python(frame)) continue;
    if (frame.folded || site.glue == kRuntimeGlue || site.inlined) continue;
    for (const uint64_t part :
         {digest_of_text(site.function), digest_of_text(base_name(site.file)),
          static_cast<uint64_t>(site.line), digest_of_text(site.annotations_key())})
      digest = digest_of_pair(digest, part);
  }
  return digest;
}

bool has_own_frame(const Stack& stack) {
  const Frame* frame = innermost_own_frame(stack.frames);
  return frame && is_own_file(frame->site->file);
}

bool has_ended_process(const ThreadStack& thread, const ProcessStacks& process) {
  return (process.crash && process.crash->tid == thread.tid) ||
         (process.death && process.death->status && process.death->tid == thread.tid);
}

uint64_t state_signature(const ProcessStacks& process) {
  const JobRole& role = process.role;
  std::string state = fmt::format(
      "{} {} {} {} {}", role.rank.has_value(), role.child_of_rank.has_value(), role.collective,
      process.crash ? process.crash->signal : 0, static_cast<int>(process.suspension));
  if (process.python_version.empty() && !process.command.empty()) state += process.command[0];
  if (process.death)
    state += fmt::format(" died {} {}", process.death->signal, process.death->status.value_or(0));
  for (const Finding& finding : process.findings) {
    state += " " + finding.kind;
    const auto pattern = finding.facts.find("pattern");
    if (pattern == finding.facts.end()) continue;
    if (const auto* name = std::get_if<std::string>(&pattern->second)) state += *name;
  }
  return digest_of_text(state);
}

}  // namespace

uint64_t stack_signature(const ProcessStacks& process) {
  const bool is_in_job = process.role.rank || process.role.child_of_rank;
  if (const std::string crash = process.crash ? crash_signature(process) : ""; !crash.empty()) {
    return digest_of_text(fmt::format("{} {} {}", crash, process.role.rank.has_value(),
                                      process.role.child_of_rank.has_value()));
  }
  std::set<uint64_t> stacks;
  for (const ThreadStack& thread : process.threads) {
    const bool is_first = &thread == process.threads.data();
    const bool has_ended = has_ended_process(thread, process);
    const bool counts = !is_in_job || is_first || thread.tid == process.pid || thread.caller ||
                        has_own_frame(thread);
    if (!has_ended && !thread.device && (!counts || std::ranges::none_of(thread.frames, is_python)))
      continue;
    uint64_t digest =
        frames_signature(thread.frames, has_ended ? CountedFrames::kAll : CountedFrames::kPython);
    if (thread.device)
      digest = digest_of_pair(digest, frames_signature(thread.device->frames, CountedFrames::kAll));
    // The summary gives the first thread's line for the whole group.
    stacks.insert(digest_of_pair(digest, is_first ? 1 : 0));
  }
  for (const SuspendedStack& each : process.suspended) {
    if (!is_in_job || has_own_frame(each))
      stacks.insert(frames_signature(each.frames, CountedFrames::kPython));
  }
  uint64_t digest = state_signature(process);
  for (const uint64_t stack : stacks) digest = digest_of_pair(digest, stack);
  return digest;
}

}  // namespace pyext
