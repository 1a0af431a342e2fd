#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "inspect/stack/stack.h"

namespace pyext::run {

// Counts identical crashes and deaths, so that each is printed once. Two crashes are identical if
// the signal, the findings, and the stack and variables of the thread that crashed are. Ids and
// addresses may differ.
class CrashCounter {
 public:
  // Returns whether no identical crash came before.
  bool add(const ProcessStacks& process);

  // A line for each crash that has happened again since the last call.
  std::vector<std::string> take_counts();

 private:
  struct Count {
    int first_pid = 0;
    std::string end;  // "SIGSEGV"
    size_t total = 0;
    size_t unreported = 0;
    std::vector<std::string> some_unreported_pids;
    std::set<int> ranks;
  };

  std::map<std::string, size_t> positions_;  // in counts_, by signature
  std::vector<Count> counts_;
};

}  // namespace pyext::run
