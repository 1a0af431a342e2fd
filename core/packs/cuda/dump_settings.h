#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "packs/cuda/driver.h"

// The variables with which `pyext run --cuda-core` asks the driver for a dump of the GPU.
namespace pyext::cuda {

enum class DumpSize : uint8_t { kNone, kSmall, kWhole };

// Sets them for the processes that this one starts. A variable that the user has set stays as it
// is. The driver makes a pipe for each process, whose path is `pipe_prefix` and then its pid.
// Returns the lines that tell the user what to expect.
std::vector<std::string> ask_for_dumps(DumpSize size, const std::string& pipe_prefix);

// Whether the driver ends the process once it has written a dump.
bool aborts_after_dump(const Environment& environment);

}  // namespace pyext::cuda
