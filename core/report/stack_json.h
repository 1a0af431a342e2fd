#pragma once

#include <span>
#include <string>

#include "stack/stack.h"

namespace pyext {

// The report of docs/json.md, as one line of ASCII.
std::string stacks_as_json(std::span<const ProcessStacks> processes);

}  // namespace pyext
