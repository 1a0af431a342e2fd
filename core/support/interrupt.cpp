#include "support/interrupt.h"

#include <utility>

namespace pyext {
namespace {

constexpr unsigned kChecksPerPoll = 256;

// Shared by all threads, as a live process is read on a helper thread. Commands run one at a time.
const std::function<bool()>* current_poll = nullptr;
thread_local unsigned checks = 0;

}  // namespace

InterruptScope::InterruptScope(std::function<bool()> pressed)
    : pressed_(std::move(pressed)), outer_(std::exchange(current_poll, &pressed_)) {}

InterruptScope::~InterruptScope() {
  current_poll = outer_;
}

void check_interrupt() {
  if (++checks % kChecksPerPoll == 0) check_interrupt_now();
}

void check_interrupt_now() {
  if (current_poll && (*current_poll)()) throw Interrupted();
}

}  // namespace pyext
