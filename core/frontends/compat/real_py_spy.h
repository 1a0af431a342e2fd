#pragma once

#include <string>
#include <vector>

namespace pyext::compat {

// Becomes the first py-spy on PATH that is not pyext's. Returns if there is none.
void hand_over_to_py_spy(std::vector<std::string> arguments);

}  // namespace pyext::compat
