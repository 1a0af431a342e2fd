#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "inspect/values/stop.h"

namespace pyext::diagnose {

// The moment at which a thread went wrong, without what signal handlers and abort() did afterwards.
// The rules in this folder, and those of packs, look for the cause from here.
struct Incident {
  Stop& stop;
  const ProcessStacks& stacks;
  const ThreadStack& thread;
  std::optional<Crash> fault;     // only if the processor raised a signal
  bool aborted = false;           // the thread called abort()
  std::span<const Frame> frames;  // from the fault, or from the caller of abort()
  Registers registers;            // at the fault, or of the innermost frame
  // The address that a SIGSEGV or SIGBUS was about, even if it cannot exist.
  std::optional<Address> address;
  Address base;  // the pointer that the instruction added an offset to; null if it is not known

  // False for a signal from outside, which says nothing about the code that it met.
  bool is_bug() const { return !frames.empty() && (fault || aborted); }
  bool is_segfault() const;
  // Whether it used a null pointer, with an offset that lies within the largest C structures.
  bool used_null() const;
  // Whether native code faulted at the first bytes after readable memory, as a loop does that runs
  // past its buffer. It may have overwritten anything on its way.
  bool ran_off_memory() const;
  Memory& memory() const { return stop.process().memory(); }
  const cpython::Python* python() const;

  std::vector<Address> register_values() const;
  // The registers, and the words on the stack in the first `count` of `frames`, innermost first.
  // Those are the values that the code worked with, among stale ones.
  std::vector<Address> words(size_t count) const;
  // How many of `frames` come before the first Python frame.
  size_t native_depth() const;

  // A finding about this thread.
  Finding finding(std::string kind, std::string cause, std::string remedy) const;
};

// Nothing if the process has neither crashed, nor been ended by a handler for a fault.
std::optional<Incident> find_incident(Stop& stop, const ProcessStacks& stacks);

// Puts `cause` before the findings that describe its effects. Returns true, for a rule to return.
bool put_first(Finding cause, std::vector<Finding>& findings);
// Null if there is none.
Finding* find_kind(std::vector<Finding>& findings, std::string_view kind);

}  // namespace pyext::diagnose
