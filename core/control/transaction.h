#pragma once

#include <functional>
#include <string>
#include <vector>

#include "platform/elf/cursor.h"
#include "platform/memory/memory.h"
#include "support/held_signals.h"
#include "support/interrupt.h"

namespace pyext::control {

// While one lives, Ctrl-C and SIGTERM wait. It is for short work that must not be left half done.
class Uninterrupted {
 private:
  HeldSignals held_;
  InterruptScope never_{[] { return false; }};
};

template <class T>
std::string bytes_of(const T& value) {
  return std::string(text_of(std::as_bytes(std::span(&value, 1))));
}

// Every change that pyext makes to a process goes through one of these:
//
//   Transaction change(memory, writer);
//   change.write(slot, bytes_of(function));  // which nothing reads yet
//   change.write(flag, bytes_of(1));         // which makes the process use it
//   change.commit();
//
// Without commit(), as after an exception, the changes are undone in reverse order. A debugger that
// is killed can undo nothing, so callers also order their changes such that the process can run on
// after any number of them.
class Transaction {
 public:
  // Throws if it fails, and may then have written any part.
  using Writer = std::function<void(Address, const std::string&)>;

  Transaction(Memory& memory, Writer writer) : memory_(memory), writer_(std::move(writer)) {}
  ~Transaction();
  Transaction(const Transaction&) = delete;
  Transaction& operator=(const Transaction&) = delete;

  void write(Address address, const std::string& bytes);
  // For a change that is not to memory. `undo` also runs if `apply` throws.
  void perform(const std::function<void()>& apply, std::function<void()> undo);
  void commit() { undo_.clear(); }

 private:
  Uninterrupted uninterrupted_;
  Memory& memory_;
  Writer writer_;
  std::vector<std::function<void()>> undo_;
};

}  // namespace pyext::control
