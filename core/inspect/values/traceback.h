#pragma once

#include <optional>
#include <string>
#include <vector>

#include "inspect/values/stop.h"

namespace pyext {

// The frames of a traceback, which no thread runs any longer, innermost first. `entries` is a list
// that pyext's own Python code has made: pairs of a frame and its line, outermost first. With a
// `locals_length`, the frames get the text of their variables.
std::vector<Frame> traceback_frames(Stop& stop, cpython::Object entries,
                                    std::optional<size_t> locals_length,
                                    std::vector<std::string>& notes);
// The same for frames that have been read already.
std::vector<Frame> shown_frames(Stop& stop, const std::vector<cpython::Frame>& frames,
                                std::optional<size_t> locals_length,
                                std::vector<std::string>& notes);

// If the thread has stopped for an uncaught exception, this puts that exception's frames on top of
// its stack.
void add_uncaught_frames(Stop& stop, ThreadStack& thread, std::optional<size_t> locals_length);

}  // namespace pyext
