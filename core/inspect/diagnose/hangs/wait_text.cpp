#include "inspect/diagnose/hangs/wait_text.h"

#include <algorithm>
#include <cctype>

#include "inspect/diagnose/evidence.h"
#include "inspect/stack/library_path.h"
#include "support/text.h"

namespace pyext::diagnose {

std::string thread_text(const ThreadStack& thread) {
  return "thread " + thread_label(thread.tid, thread.name);
}

std::string own_place(const ThreadStack& thread) {
  const Frame* frame = innermost_own_frame(thread.frames);
  return frame ? place_of(*frame->site) : "";
}

std::string interruption(const ThreadStack& thread) {
  const Frame* outermost_python = nullptr;
  for (const Frame& frame : thread.frames) {
    const std::string& function = frame.site->function;
    if (runs(frame, "__del__", ""))
      return fmt::format("the finalizer {}{}", function,
                         thread.collecting ? ", which the garbage collector ran" : "");
    if (frame.python) outermost_python = &frame;
    if (frame.site->signal_trampoline) return "a signal handler";
    if (!frame.python && outermost_python &&
        (contains(function, "PyErr_CheckSignals") || function == "handle_signals"))
      return "the signal handler " + outermost_python->site->function;
  }
  return thread.collecting ? "code that the garbage collector ran" : "";
}

std::string_view owners_verb(const Wait& wait) {
  switch (wait.kind) {
    case Wait::Kind::kInitialization:
      return "is initializing";
    case Wait::Kind::kRunningTask:
      return "is running";
    case Wait::Kind::kQueuedTask:
      return "must run";
    default:
      return "holds";
  }
}

std::string awaited_text(const ProcessStacks& stacks, const ThreadStack& thread) {
  const Wait& wait = *thread.wait;
  if (wait.releaser == Wait::Releaser::kNobody)
    return wait.thing + (wait.is(Wait::Kind::kEvent) ? ", which this process does not have"
                                                     : ", whose owner is gone");
  if (wait.releaser != Wait::Releaser::kOwners) return wait.thing;
  const auto first = std::ranges::find(stacks.threads, wait.owners[0], &ThreadStack::tid);
  std::string owner = &*first == &thread ? "it" : thread_text(*first);
  if (wait.owners.size() > 1) owner = "one of " + count_of(wait.owners.size(), "thread");
  if (wait.is(Wait::Kind::kJoin)) return owner + " to end";
  return fmt::format("{}, which {} {}{}", wait.thing, owner, owners_verb(wait),
                     wait.is_inferred ? " (inferred)" : "");
}

void WaitSentences::add(std::string who, const std::string& place, const std::string& awaited) {
  const auto same = std::ranges::find_if(sentences_, [&](const Sentence& each) {
    return each.place == place && each.awaited == awaited;
  });
  if (same == sentences_.end()) {
    sentences_.push_back({{std::move(who)}, place, awaited});
  } else {
    same->who.push_back(std::move(who));
  }
}

void WaitSentences::add(std::string who, const ThreadStack& thread, const std::string& awaited) {
  const std::string within = interruption(thread);
  add(std::move(who), own_place(thread),
      within.empty() ? awaited : fmt::format("{}. It is inside {}", awaited, within));
}

std::vector<std::string> WaitSentences::lines() const {
  constexpr size_t kMostLines = 8;
  constexpr size_t kMostNamed = 3;
  std::vector<std::string> lines;
  size_t left_out = 0;
  for (auto [who, place, awaited] : sentences_) {
    const size_t count = who.size();
    if (lines.size() == kMostLines) {
      left_out += count;
      continue;
    }
    who.resize(std::min(count, kMostNamed));
    if (count > kMostNamed) who.back() = with_commas(count - kMostNamed + 1) + " more";
    std::string& line = lines.emplace_back(fmt::format(
        "{}{} {} for {}.", list_of(who), place.empty() ? "" : fmt::format(", in {},", place),
        count == 1 ? "waits" : "wait", awaited));
    line[0] = static_cast<char>(std::toupper(line[0]));
  }
  if (left_out > 0)
    lines.push_back(
        fmt::format("The waits of {} are left out.", count_of(left_out, "more thread")));
  return lines;
}

}  // namespace pyext::diagnose
