#include "inspect/stack/thread_limit.h"

#include <algorithm>
#include <set>

#include "inspect/stack/capture.h"
#include "inspect/stack/thread_match.h"
#include "support/log.h"

namespace pyext {
namespace {

std::optional<Registers> registers_of(Process& process, int tid) {
  try {
    return process.target().registers(tid);
  } catch (const Error& error) {
    log::failure("read a thread's registers", error);
    return std::nullopt;  // If the thread is kept, its stack says why it has no frames.
  }
}

std::set<int> gil_holders(Process& process, const cpython::Python& python,
                          const std::vector<Thread>& threads) {
  std::vector<cpython::ThreadInfo> states;
  for (const cpython::Interpreter& interpreter : cpython::read_runtime(python).interpreters) {
    std::ranges::copy_if(interpreter.threads, std::back_inserter(states), [&](const auto& state) {
      return interpreter.gil && interpreter.gil->holder == state.address;
    });
  }
  if (states.empty()) return {};
  ThreadMatcher matcher(process);
  for (const Thread& thread : threads) {
    const Registers registers = registers_of(process, thread.tid).value_or(Registers());
    matcher.add(thread.tid, registers);
  }
  std::set<int> tids;
  for (const cpython::ThreadInfo& state : states) {
    if (const auto tid = matcher.match(state)) tids.insert(*tid);
  }
  return tids;
}

std::set<int> threads_in_signal_handlers(Process& process, const std::vector<Thread>& threads) {
  Unwinder unwinder(process);
  std::set<int> tids;
  for (const Thread& thread : threads) {
    const auto registers = registers_of(process, thread.tid);
    if (registers &&
        std::ranges::any_of(unwinder.unwind(*registers).frames, &NativeFrame::signal_trampoline))
      tids.insert(thread.tid);
  }
  return tids;
}

}  // namespace

void apply_thread_limit(Process& process, const cpython::Installation& installation,
                        std::optional<int> selected, std::vector<Thread>& threads) {
  const std::optional<Crash> crash = process.target().crash();
  std::set<int> essential;
  if (installation.python) essential = gil_holders(process, *installation.python, threads);
  essential.insert({process.target().info().pid, selected.value_or(0), crash ? crash->tid : 0});
  // A handler may have sent the signal again with kill(), and any thread can get that one. The
  // thread that faulted is then still in its handler.
  std::set<int> in_handlers;
  if (crash && !crash->by_processor) in_handlers = threads_in_signal_handlers(process, threads);
  std::ranges::stable_sort(threads, {}, [&](const Thread& thread) {
    return std::pair(!essential.contains(thread.tid), !in_handlers.contains(thread.tid));
  });
  threads.resize(std::min(threads.size(), kMaxThreads));
}

}  // namespace pyext
