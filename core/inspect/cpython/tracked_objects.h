#pragma once

#include <cstddef>
#include <functional>

#include "inspect/cpython/python.h"

namespace pyext::cpython {

// False before 3.8, and in a free-threaded build, whose collector keeps no lists.
bool can_list_tracked_objects(const Python& python);

// Visits the objects that the garbage collector tracks, the younger generations first. Returns
// false if it stopped at the `limit`. A collection that is under way hides some. Throws ReadError.
bool visit_tracked_objects(const Python& python, Remote<InterpreterState> interpreter, size_t limit,
                           const std::function<void(Object)>& visit);

}  // namespace pyext::cpython
