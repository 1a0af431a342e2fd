#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

namespace pyext::diagnose {

// Runs one diagnosis. If it fails, `notes` gets "pyext could not `what`: REASON", and the caller
// goes on to the next. Only Ctrl-C gets through.
void attempt(std::string_view what, std::vector<std::string>& notes,
             const std::function<void()>& diagnosis);

}  // namespace pyext::diagnose
