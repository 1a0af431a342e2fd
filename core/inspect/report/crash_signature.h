#pragma once

#include <string>

#include "inspect/stack/stack.h"

namespace pyext {

// Sixteen hexadecimal digits that are equal for the same crash in another run, on another host and
// at other addresses. docs/json.md says what goes into them, and scripts store them: a change here
// changes every signature.
//
// Empty unless the process has crashed, or has ended itself from a known stack.
std::string crash_signature(const ProcessStacks& process);

// Sixteen hexadecimal digits that are the same in every process and release.
std::string stable_digest(std::string_view text);

}  // namespace pyext
