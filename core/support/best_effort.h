#pragma once

#include <functional>
#include <source_location>
#include <string>
#include <string_view>
#include <vector>

namespace pyext {

// Runs a step whose failure must take no other step with it. If it throws, the failure is logged,
// `notes` gets "pyext could not `what`: REASON", and the caller goes on. Only Ctrl-C gets through.
void best_effort(std::string_view what, std::vector<std::string>& notes,
                 const std::function<void()>& step,
                 std::source_location where = std::source_location::current());

}  // namespace pyext
