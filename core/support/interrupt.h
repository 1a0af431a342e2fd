#pragma once

#include <exception>
#include <functional>

namespace pyext {

// The user pressed Ctrl-C. It is no Error, so that code which skips unreadable data lets it pass.
class Interrupted : public std::exception {
 public:
  const char* what() const noexcept override { return "Interrupted."; }
};

// While one lives, check_interrupt() asks `pressed` now and then.
class InterruptScope {
 public:
  explicit InterruptScope(std::function<bool()> pressed);
  ~InterruptScope();
  InterruptScope(const InterruptScope&) = delete;
  InterruptScope& operator=(const InterruptScope&) = delete;

 private:
  std::function<bool()> pressed_;
  const std::function<bool()>* outer_;
};

// Throws Interrupted after Ctrl-C. Cheap enough for every step of a long walk.
void check_interrupt();
// The same, for a wait: it asks each time.
void check_interrupt_now();

}  // namespace pyext
