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

// Whether it is neither a library's file nor generated code, such as "<string>".
bool is_own_file(std::string_view path);

// Whether this is the function with which multiprocessing starts a forked worker and ends it.
bool is_fork_launcher(std::string_view function, std::string_view file);
// Without the frames that a worker has inherited from the process that forked it.
std::span<const Frame> frames_since_fork(std::span<const Frame> frames);

// The user's own innermost Python frame, or else the innermost one. Null if there is none.
const Frame* innermost_own_frame(std::span<const Frame> frames);

}  // namespace pyext
