#pragma once

#include <functional>
#include <vector>

namespace pyext::run {

// Runs `work` in a child process that has only the `kept` descriptors, and returns its pid, or -1.
//
// The child shows as `name` in ps, without pyext's command line. So `pkill -f pyext` and
// `pgrep -f train.py` do not match it.
int start_helper(const char* name, const std::vector<int>& kept, const std::function<void()>& work);

}  // namespace pyext::run
