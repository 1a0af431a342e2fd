#pragma once

#include <span>
#include <string>

#include "control/host.h"

// Each stop says in which part of a model the thread is, if a pack has annotated a frame with that.
namespace pyext::control {

bool has_module_path(const Frame& frame);
// For a stop whose reason names the module, perhaps by a path from another start.
void remove_module_paths(std::span<Frame> frames);
// A line about the first of these frames that has a module's path; empty if none has.
std::string module_line(std::span<const Frame> frames);
// The same for the selected thread. It runs at every stop of every program, so it unwinds nothing.
std::string module_line(Host& host);

}  // namespace pyext::control
