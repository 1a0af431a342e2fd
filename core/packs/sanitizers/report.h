#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "inspect/values/stop.h"

namespace pyext::sanitizers {

// What a sanitizer has printed.
struct Report {
  std::string tool;                  // "AddressSanitizer"
  std::string error;                 // "heap-buffer-overflow"; empty if it is not known
  std::vector<std::string> details;  // lines of the report
  bool could_not_check = false;      // for leaks, because the process has a tracer
};

// `frames` are the innermost ones, all of the sanitizer's `runtime`, of a thread that ends the
// process. Nothing if the runtime is not ending it because of an error.
std::optional<Report> read_report(Process& process, Library& runtime,
                                  std::span<const Frame> frames);

}  // namespace pyext::sanitizers
