#pragma once

#include <functional>
#include <string>
#include <string_view>

namespace pyext::dap {

// Replaces each {EXPRESSION} with its value, or with the Error that `evaluate` throws for it. As in
// Python, {{ and }} stand for braces.
std::string fill_log_message(std::string_view message,
                             const std::function<std::string(const std::string&)>& evaluate);

}  // namespace pyext::dap
