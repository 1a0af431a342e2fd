#pragma once

#include <optional>
#include <span>
#include <string_view>

#include "inspect/stack/stack.h"

// Tells the user's own Python code from that of libraries.
namespace pyext {

// For a file of an installed package or the standard library, its path from there on:
// "requests/api.py". Nothing for the user's own files.
std::optional<std::string_view> library_path(std::string_view path);

// The user's own innermost Python frame, or else the innermost one. Null if there is none.
const Frame* innermost_own_frame(std::span<const Frame> frames);

}  // namespace pyext
