#include "inspect/cpython/interpreters.h"

#include <unordered_set>

#include "inspect/cpython/dicts.h"
#include "inspect/cpython/objects.h"
#include "support/interrupt.h"
#include "support/log.h"

namespace pyext::cpython {
namespace {

// The main thread comes last in the list, so this must exceed the most threads that Linux allows.
constexpr size_t kMostStates = 5'000'000;

class ListGuard {
 public:
  void visit(Address node) {
    check_interrupt();
    if (!seen_.insert(node).second) throw ReadError(node, "the list forms a loop");
    if (seen_.size() > kMostStates) throw ReadError(node, "the list has no end");
  }

 private:
  std::unordered_set<Address> seen_;
};

std::optional<Gil> read_gil(const Python& python, Remote<InterpreterState> interpreter) {
  const Layout& layout = python.layout;
  const auto gil = layout.interpreter.gil ? python.read(interpreter, layout.interpreter.gil)
                                          : layout.runtime.gil.in(python.runtime);
  if (!gil) return Gil{};
  const int locked = python.read(gil, layout.gil.locked);  // -1 until it is first needed
  const uint64_t switch_interval = python.read(gil, layout.gil.interval);
  if (locked < -1 || locked > 1 || switch_interval == 0 || switch_interval > UINT32_MAX) return {};
  return Gil{{gil, gil + layout.gil.size},
             locked == 1 ? python.read(gil, layout.gil.last_holder) : Remote<ThreadState>()};
}

void read_interpreter(const Python& python, Interpreter& interpreter, ListGuard& guard) {
  const Layout& layout = python.layout;
  interpreter.id = python.read(interpreter.address, layout.interpreter.id);
  for (auto thread = python.read(interpreter.address, layout.interpreter.threads); thread;
       thread = python.read(thread, layout.thread.next)) {
    guard.visit(thread);
    if (python.read(thread, layout.thread.interpreter) != interpreter.address) {
      throw ReadError(thread, "not a thread state of this interpreter");
    }
    const auto tid = layout.thread.tid ? python.read(thread, layout.thread.tid) : 0;
    interpreter.threads.push_back(
        {thread, python.read(thread, layout.thread.pthread), static_cast<int>(tid)});
  }
  interpreter.gil = read_gil(python, interpreter.address);
  const auto gc = layout.interpreter.gc ? layout.interpreter.gc.in(interpreter.address)
                                        : layout.runtime.gc.in(python.runtime);
  interpreter.collecting = python.read(gc, layout.gc.collecting) == 1;
  if (interpreter.collecting && layout.gc.frame) {
    interpreter.collecting_frame = python.read(gc, layout.gc.frame);
  }
}

}  // namespace

Runtime read_runtime(const Python& python) {
  const Layout& layout = python.layout;
  Runtime runtime;
  try {
    if (!python.read(python.runtime, layout.runtime.initialized)) runtime.phase = Phase::kStarting;
    if (python.read(python.runtime, layout.runtime.finalizing))
      runtime.phase = Phase::kShuttingDown;
    ListGuard guard;
    for (auto address = python.read(python.runtime, layout.runtime.interpreters); address;
         address = python.read(address, layout.interpreter.next)) {
      guard.visit(address);
      runtime.interpreters.emplace_back().address = address;
      read_interpreter(python, runtime.interpreters.back(), guard);
    }
  } catch (const ReadError& error) {
    runtime.why_cut = error.what();
  }
  return runtime;
}

std::unordered_map<Address, std::string> read_thread_names(const Python& python,
                                                           const Interpreter& interpreter) {
  std::vector<Item> threads;
  try {
    const Object module = find_module(python, interpreter.address, "threading");
    const Object active = module ? Dict::attributes_of(python, module).get("_active") : Object();
    if (active) threads = Dict::of(python, active).items(kMostStates);
  } catch (const ReadError& error) {
    log::failure("list threading's threads", error);
    return {};
  }
  std::unordered_map<Address, std::string> names;
  for (const auto& [ident, thread] : threads) {
    try {
      const Address pthread(read_unsigned(python, ident).value_or(0));
      names.emplace(pthread, read_str(python, Dict::attributes_of(python, thread).get("_name")));
    } catch (const ReadError& error) {
      log::failure("read a thread's name", error);
    }
  }
  return names;
}

}  // namespace pyext::cpython
