#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "inspect/values/knowledge.h"
#include "inspect/values/stop.h"

// A kernel's fault reaches the host as the error code of some later call of CUDA. Each library
// turns that into an exception with words of its own. These functions recognise those exceptions.
namespace pyext::cuda {

inline constexpr std::string_view kErrorKind = "cuda_error";

// For the text of an exception. `blocking` says that a launch returns only once its kernel has
// ended.
std::optional<Finding> explain_error_text(std::string_view text, bool blocking);

// Also searches the exceptions that this one was raised from, or holds.
std::optional<Finding> explain_exception(Stop& stop, cpython::Object exception, int tid);

// For a C++ exception that has ended the process, as one in a destructor or a watchdog does.
void diagnose_cpp_error(Stop& stop, const ProcessStacks& stacks, Diagnosis& diagnosis);

// The shell's line that runs a job again so that the report names the launch. With no `job`, it has
// a placeholder.
std::string command_to_find_launch(std::span<const std::string> job);
// Puts that line into the remedy of such an error's finding.
void advise_rerun(Finding& error, std::span<const std::string> job);

}  // namespace pyext::cuda
