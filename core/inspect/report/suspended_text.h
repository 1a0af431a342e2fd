#pragma once

#include <map>
#include <string>
#include <vector>

#include "inspect/report/style.h"
#include "inspect/stack/stack.h"

// How the text report groups and heads the stacks that no thread runs.
namespace pyext {

using SuspendedGroup = std::vector<const SuspendedStack*>;

class SuspendedGroups {
 public:
  // Stacks that would be shown alike go together, unless each is to stand `alone`.
  SuspendedGroups(const std::vector<SuspendedStack>& stacks, bool alone);

  // The groups that a thread will resume. The smallest come first, as the odd one out is mostly
  // what the reader looks for.
  std::vector<SuspendedGroup> take(int tid);
  std::vector<SuspendedGroup> take_rest();

 private:
  std::map<int, std::vector<SuspendedGroup>> by_thread_;
};

std::string suspended_heading(const SuspendedGroup& group, const Style& style);

// `another task ("B")`.
std::string awaited_with_names(const Awaited& awaited);

}  // namespace pyext
