#include "inspect/diagnose/hangs/job_text.h"

#include <algorithm>

#include "inspect/diagnose/evidence.h"
#include "inspect/diagnose/hangs/wait_text.h"
#include "inspect/stack/library_path.h"
#include "support/text.h"

namespace pyext::diagnose {
namespace {

constexpr std::string_view kProcessPoolSource = "/multiprocessing/pool.py";
constexpr std::string_view kSharedQueueSource = "/multiprocessing/queues.py";

std::span<const Frame> frames_of(const Waiter& waiter) {
  return waiter.stack ? frames_since_fork(waiter.stack->frames) : std::span<const Frame>();
}

bool runs_code_of(const Waiter& waiter, std::string_view file) {
  return std::ranges::any_of(frames_of(waiter),
                             [&](const Frame& frame) { return frame.site->file.ends_with(file); });
}

bool is_in(const Waiter& waiter, std::string_view function, std::string_view file) {
  return std::ranges::any_of(frames_of(waiter),
                             [&](const Frame& frame) { return runs(frame, function, file); });
}

bool joins_shared_queue(const Waiter& waiter) {
  return waiter.waits_for_shared_lock() && is_in(waiter, "join", kSharedQueueSource);
}

std::string process_name(int pid) {
  return fmt::format("process {} ({})", pid, procfs::name(pid, pid));
}

std::string channel_text(const Waiter& waiter) {
  constexpr auto kStreams = std::to_array<std::string_view>({"input", "output", "error"});
  const KernelWait& wait = *waiter.kernel;
  const std::string_view kind = wait.file.starts_with("pipe") ? "pipe" : "socket";
  if (wait.descriptor < 0) return "any of several pipes";
  if (std::cmp_less(wait.descriptor, kStreams.size()))
    return fmt::format("the {} of its standard {}", kind,
                       kStreams.at(static_cast<size_t>(wait.descriptor)));
  if (runs_code_of(waiter, "/multiprocessing/queues.py"))
    return "the pipe of a multiprocessing queue";
  if (runs_code_of(waiter, "/multiprocessing/connection.py")) return "a multiprocessing pipe";
  return fmt::format("a {} (descriptor {})", kind, wait.descriptor);
}

struct Conclusion {
  std::string_view pattern;
  std::string cause;
  std::string_view remedy;
};

// All else is idle: no worker has a task, and the pool is not waiting for its input.
bool has_lost_task(const std::vector<Waiter>& knot) {
  const auto awaits_result = [](const Waiter& each) {
    return each.is_within_process() && !is_idle_helper(each) &&
           runs_code_of(each, kProcessPoolSource);
  };
  const auto is_at_work = [](const Waiter& each) {
    return !is_idle_helper(each) && (is_in(each, "worker", kProcessPoolSource) ||
                                     is_in(each, "_handle_tasks", kProcessPoolSource));
  };
  return std::ranges::any_of(knot, awaits_result) && std::ranges::none_of(knot, is_at_work);
}

// Of the idle workers, one reads the queue, and holds its lock meanwhile.
bool has_lost_queue_lock(const std::vector<Waiter>& knot) {
  return std::ranges::any_of(knot, &Waiter::waits_for_shared_lock) &&
         std::ranges::none_of(knot, [](const Waiter& each) {
           return each.is(KernelWait::Kind::kRead) && runs_code_of(each, kSharedQueueSource);
         });
}

Conclusion conclude(const std::vector<Waiter>& knot, size_t processes) {
  const Waiter& first = knot.front();
  const std::string no_thread =
      processes == 1 ? fmt::format("no thread of {} can run", process_name(first.pid))
                     : fmt::format("{} processes wait for each other", processes);
  if (std::ranges::any_of(knot, [](const Waiter& each) { return !each.kernel; })) {
    return {"gil",
            "a thread holds the GIL while it waits in a system call, and the threads that could "
            "end that wait need the GIL",
            kGilRemedy};
  }
  if (first.is(KernelWait::Kind::kWrite)) {
    return {"full_pipe",
            fmt::format("{} cannot write to {}, which is full and which nobody reads",
                        process_name(first.pid), channel_text(first)),
            runs_code_of(first, "/multiprocessing/connection.py")
                ? "Take everything that a process has sent before joining it. To drop what is left "
                  "in a Queue at exit, call its cancel_join_thread()."
                : "Read the pipe while waiting, as Popen.communicate() does, or send that output "
                  "to a file or to DEVNULL."};
  }
  if (first.is(KernelWait::Kind::kFileLock) && processes == 1) {
    return {"file_lock",
            fmt::format("{} waits for the lock on {}, which it holds through another descriptor",
                        process_name(first.pid), first.kernel->file),
            "Such a lock is not reentrant. Release it first, or use the descriptor that has it."};
  }
  if (first.is(KernelWait::Kind::kFileLock)) {
    return {"file_lock", fmt::format("{}, through the lock on {}", no_thread, first.kernel->file),
            "Take file locks in one order, and release them before waiting for a process that "
            "needs them. A child inherits an flock with the descriptor."};
  }
  if (has_lost_task(knot)) {
    return {"lost_task", "a multiprocessing.Pool waits for a result that no worker can deliver",
            "A Pool loses the task of a worker that dies, and waits for ever. `pyext run` reports "
            "such a death, and ProcessPoolExecutor raises an error."};
  }
  const auto any_at_work = [&](auto test) {
    return std::ranges::any_of(
        knot, [&](const Waiter& each) { return !is_idle_helper(each) && test(each); });
  };
  if (any_at_work(joins_shared_queue))
    return {"no_thread_can_run", no_thread,
            "Call task_done() for every item that was taken, also after an exception."};
  if (any_at_work([](const Waiter& each) {
        return each.waits_for_shared_lock() && !is_in(each, "get", kSharedQueueSource);
      })) {
    return {"no_thread_can_run", no_thread,
            "Look for a process that died or left while it held a lock, or before it had set an "
            "event."};
  }
  if (any_at_work([](const Waiter& each) { return each.is(KernelWait::Kind::kRead); })) {
    return {"empty_pipe", no_thread + ", and nothing will arrive in a pipe",
            "Check that the other side sends and flushes. A reader sees the end of its input only "
            "when every process has closed the writing end."};
  }
  return {"no_thread_can_run", no_thread,
          "Look for the code that should have ended one of these waits."};
}

}  // namespace

bool is_idle_helper(const Waiter& waiter) {
  if (waiter.is(KernelWait::Kind::kWrite)) return false;
  const auto frames = frames_of(waiter);
  const auto loop = std::ranges::find_if(frames, [](const Frame& frame) {
    return runs(frame, "_feed", kSharedQueueSource) || runs(frame, "worker", kProcessPoolSource) ||
           (contains(frame.site->function, "_handle_") &&
            frame.site->file.ends_with(kProcessPoolSource));
  });
  // A task may wait in the standard library too, but it is then called by other code.
  return loop != frames.end() && std::all_of(frames.begin(), loop, [](const Frame& frame) {
           return !frame.python ||
                  (library_path(frame.site->file) && !contains(frame.site->file, "-packages/") &&
                   (runs(frame, "_wait_for_updates", kProcessPoolSource) ||
                    !frame.site->file.ends_with(kProcessPoolSource)));
         });
}

std::string processes_text(const std::vector<int>& pids, int own) {
  constexpr size_t kMostNamed = 3;
  if (pids.size() > kMostNamed) return fmt::format("these {} processes", pids.size());
  std::vector<std::string> names;
  names.reserve(pids.size());
  for (const int pid : pids) names.push_back(pid == own ? "its own process" : process_name(pid));
  return list_of(names);
}

std::string awaited_in_job(const Waiter& waiter) {
  if (waiter.is_within_process()) return awaited_text(*waiter.process, *waiter.stack);
  const KernelWait& wait = *waiter.kernel;
  const std::string others = processes_text(wait.releasers, waiter.pid);
  switch (wait.kind) {
    case KernelWait::Kind::kChild:
      return wait.releasers.size() == 1 ? fmt::format("its child, {}, to end", others)
                                        : "one of its children to end";
    case KernelWait::Kind::kRead:
      return fmt::format("data in {}, which only {} can write to", channel_text(waiter), others);
    case KernelWait::Kind::kWrite:
      return fmt::format("room in {}, which is full and which only {} can read",
                         channel_text(waiter), others);
    case KernelWait::Kind::kFileLock:
      return fmt::format("the lock on {}, which is held by {}", wait.file, others);
    default:
      if (joins_shared_queue(waiter)) return "task_done() for each item of a JoinableQueue";
      return wait.releasers == std::vector{waiter.pid}
                 ? waiter.stack->wait->thing + ", which no other process is left to release"
                 : fmt::format("{}, which only {} can release", waiter.stack->wait->thing, others);
  }
}

void describe_job_knot(const std::vector<Waiter>& knot, Finding& finding) {
  WaitSentences sentences;
  size_t idle = 0;
  for (const Waiter& each : knot) {
    if (&each != &knot.front() && is_idle_helper(each)) {
      ++idle;
      continue;
    }
    const std::string who =
        each.is_only_thread || !each.stack
            ? process_name(each.pid)
            : fmt::format("{} of process {}", thread_text(*each.stack), each.pid);
    sentences.add(who, each.stack ? own_place(*each.stack) : "", awaited_in_job(each));
  }
  finding.evidence = sentences.lines();
  if (idle > 0) {
    finding.evidence.push_back(
        fmt::format("Idle workers and helper threads of multiprocessing: {}.", idle));
  }
  const Conclusion conclusion = conclude(knot, finding.pids.size());
  finding.facts["pattern"] = std::string(conclusion.pattern);
  finding.cause = fmt::format("A deadlock: {}.", conclusion.cause);
  finding.remedy = conclusion.remedy;
  if (has_lost_task(knot) && has_lost_queue_lock(knot)) {
    finding.evidence.emplace_back(
        "The workers wait for the lock of their queue, so the worker that held it has died.");
  }
}

}  // namespace pyext::diagnose
