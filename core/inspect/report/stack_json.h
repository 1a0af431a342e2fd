#pragma once

#include <span>
#include <string>

#include "inspect/report/unreadable.h"
#include "inspect/stack/stack.h"

namespace pyext {

// The annotations that have keys of their own in every frame. Others go under "annotations".
inline constexpr std::array<const char*, 2> kAnnotationKeys{"module_path", "node"};

// The report of docs/json.md, as one line of ASCII.
std::string stacks_as_json(std::span<const ProcessStacks> processes,
                           std::span<const UnreadableProcess> unreadable = {});

// The note that a report gives a thread with unplaced frames.
std::string unplaced_note(std::string_view why);

}  // namespace pyext
