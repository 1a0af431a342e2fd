#pragma once

#include <optional>
#include <string>

namespace pyext::torch {

struct ProbeOptions {
  std::string python;             // an interpreter that has torch installed
  std::string output;             // empty for the user's own folder of layouts
  std::optional<bool> cxx11_abi;  // nothing for the one that this torch was built with
};

// `pyext layout`: compiles the probe against that torch's headers, and saves what it prints.
// Returns a line that says where. Throws an Error that says what is missing.
std::string learn_layout(const ProbeOptions& options);

}  // namespace pyext::torch
