#pragma once

#include <string>

#include "report/style.h"
#include "stack/stack.h"

namespace pyext {

struct TextOptions {
  Style style;
  bool full = false;  // every frame of every thread, with addresses and whole paths
  bool process_heading = false;
};

// The merged stacks.
std::string stacks_as_text(const ProcessStacks& process, const TextOptions& options);

// The Python frames alone, in the form of a traceback.
std::string tracebacks_as_text(const ProcessStacks& process, const TextOptions& options);

}  // namespace pyext
