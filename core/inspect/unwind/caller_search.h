#pragma once

// Finds a frame's caller from the machine code of its function.
//
// That a word on the stack follows a call proves nothing: each call that has returned has left one.
// Nor is it enough that the stack unwinds from there to its end. If f() has called g() and now
// calls h(), what is left of g() inside the frame of h() unwinds to the true frame of f(). So a
// word counts only if the code puts the return address in just that place.

#include <memory>
#include <optional>
#include <vector>

#include "inspect/symbols/process.h"
#include "platform/arch/code_walker.h"

namespace pyext {

// Valid for one stop. It finds nothing on an architecture that has no CodeWalker.
class CallerSearch {
 public:
  explicit CallerSearch(Process& process)
      : process_(process), walker_(process.architecture().code_walker(process.memory())) {}

  bool is_supported() const { return walker_ != nullptr; }
  // Each thread gets a bounded share of work, as a live process is waiting.
  void begin_thread();

  // By the way from the pc to a return. `in_call` says that the pc is a return address.
  std::optional<Registers> by_return(const Registers& frame, bool in_call);
  // By the way from the function's entry to the pc. Without `function`, the entry is looked for
  // among the targets of the calls that have left a return address on the stack.
  std::optional<Registers> by_entry(const Registers& frame, std::optional<AddressRange> function);

 private:
  struct Candidate {
    Address slot;
    Address return_address;
  };

  bool is_return_address(Address address);
  std::vector<Candidate> candidates_above(Address sp);
  std::optional<AddressRange> function_called(const std::vector<Candidate>& candidates, Address pc);

  Process& process_;
  std::unique_ptr<CodeWalker> walker_;
  int searches_left_ = 0;
};

}  // namespace pyext
