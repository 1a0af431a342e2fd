#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string_view>

#include "inspect/stack/stack.h"
#include "inspect/symbols/binary.h"
#include "packs/cuda/driver.h"

// `pyext dump --cuda-core`: asks the driver for a dump of a GPU on which nothing has faulted, as in
// a hang. The driver reads such requests from a pipe, if the process was started with one.
namespace pyext::cuda {

// The environment of a live process as it is now. Throws an Error if it cannot be read.
Environment environment_of(int pid, BinaryCache& binaries);

// Nothing if the process has no such pipe.
std::optional<std::string> request_pipe_of(int pid, const Environment& environment);

// Adds to each report what its process runs on the GPU. The driver then aborts those processes,
// unless it was told not to. Returns false unless at least one dump was asked for, and all were
// read.
bool add_running_kernels(std::span<ProcessStacks> processes, BinaryCache& binaries,
                         const std::function<void(std::string_view)>& remark);

}  // namespace pyext::cuda
