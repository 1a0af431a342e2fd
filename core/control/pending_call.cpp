#include "control/pending_call.h"

#include <cstring>

#include "inspect/cpython/interpreters.h"

namespace pyext::control {
namespace {

using Queue = Remote<cpython::PendingCalls>;

bool is_idle(const cpython::Python& python, Queue queue) {
  const auto& layout = python.layout.pending;
  const int next = python.read(queue, layout.next);
  if (next < 0 || next >= layout.capacity || next != python.read(queue, layout.first)) return false;
  if (layout.semaphore)  // A sem_t starts with its value.
    return python.memory.try_read<uint32_t>(python.read(queue, layout.semaphore)) == 1;
  return python.read(queue, layout.mutex) == 0 && python.read(queue, layout.count) == 0 &&
         python.read(queue, layout.limit) == layout.capacity;
}

// The count and the index must change together, so the whole queue is written at once.
void push(const cpython::Python& python, Queue queue, Address function, Transaction& change) {
  const auto& layout = python.layout.pending;
  std::string image(layout.size, '\0');
  python.memory.read(queue, std::as_writable_bytes(std::span(image)));
  const auto set = [&](Address field, const auto& value) {
    std::memcpy(&image.at(static_cast<size_t>(field - queue)), &value, sizeof value);
  };
  const int slot = python.read(queue, layout.next);
  const Address call = layout.calls.in(queue) + (static_cast<uint64_t>(slot) * layout.call_size);
  set(call, function);
  set(layout.next.in(queue), (slot + 1) % layout.capacity);
  set((layout.count ? layout.count : layout.has_calls).in(queue), 1);
  change.write(queue, image);
}

void trip_eval_breaker(const cpython::Python& python, const cpython::Interpreter& interpreter,
                       Transaction& change) {
  const auto& layout = python.layout.pending;
  if (layout.thread_breaker) {
    for (const cpython::ThreadInfo& thread : interpreter.threads) {
      change.write(
          layout.thread_breaker.in(thread.address),
          bytes_of(python.read(thread.address, layout.thread_breaker) | layout.breaker_bit));
    }
    return;
  }
  if (layout.runtime_breaker) {
    change.write(layout.runtime_breaker.in(python.runtime), bytes_of(1));
    return;
  }
  // A thread sets it for itself as it takes the GIL. One that cannot make the call would never
  // clear it.
  const auto holder = interpreter.gil.value_or(cpython::Gil{}).holder;
  if (holder && (python.layout.minor >= 12 || python.read(holder, python.layout.thread.pthread) ==
                                                  python.read(python.runtime, layout.main_thread)))
    change.write(layout.interpreter_breaker.in(interpreter.address), bytes_of(1));
}

}  // namespace

bool queue_pending_call(const cpython::Python& python, Address function, Transaction& change) {
  const cpython::Runtime runtime = cpython::read_runtime(python);
  if (runtime.phase != cpython::Phase::kRunning || !runtime.why_cut.empty() ||
      runtime.interpreters.empty())
    return false;
  const cpython::Interpreter& interpreter = runtime.interpreters.back();
  const auto& layout = python.layout.pending;
  const Queue queue = layout.in_runtime ? layout.in_runtime.in(python.runtime)
                                        : layout.in_interpreter.in(interpreter.address);
  if (!is_idle(python, queue)) return false;
  push(python, queue, function, change);
  trip_eval_breaker(python, interpreter, change);
  return true;
}

}  // namespace pyext::control
