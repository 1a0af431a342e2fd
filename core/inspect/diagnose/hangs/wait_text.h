#pragma once

#include <span>
#include <string>
#include <vector>

#include "inspect/diagnose/hangs/wait.h"
#include "inspect/stack/stack.h"

// The sentences of a finding about threads that wait.
namespace pyext::diagnose {

// "thread 7 "A""
std::string thread_text(const ThreadStack& thread);
// "f at train.py:3": the innermost line of the user's own code, or else of any Python code.
std::string own_place(const ThreadStack& thread);

// What has interrupted the thread's own work, such as "the finalizer A.__del__, which the garbage
// collector ran". Empty if nothing has.
std::string interruption(const ThreadStack& thread);

// What the owner does with the thing, to follow "which thread 7".
std::string_view owners_verb(const Wait& wait);
// "the GIL, which thread 8 holds", for a thread that has a wait.
std::string awaited_text(const ProcessStacks& stacks, const ThreadStack& thread);

// Collects a sentence for each wait. Those that differ only in who waits are said once.
class WaitSentences {
 public:
  // `who` is "thread 7", and `place` may be empty.
  void add(std::string who, const std::string& place, const std::string& awaited);
  void add(std::string who, const ThreadStack& thread, const std::string& awaited);

  // The first few, and then a count of the rest.
  std::vector<std::string> lines() const;

 private:
  struct Sentence {
    std::vector<std::string> who;
    std::string place;
    std::string awaited;
  };
  std::vector<Sentence> sentences_;
};

inline constexpr std::string_view kForkRemedy =
    "Start processes with the \"spawn\" or \"forkserver\" method, or fork before any thread "
    "starts.";

}  // namespace pyext::diagnose
