#pragma once

#include <string>
#include <string_view>

#include "frontends/dap/services.h"

// Expressions in the frame in which the selected thread has hit a native breakpoint. They are read
// as a hover reads them.
namespace pyext::dap {

// Replaces each {EXPRESSION} with its value, or with the reason why it has none. As in Python, {{
// and }} stand for braces.
std::string fill_log_message(std::string_view message, Services& services);

// For a translated language, whose variables the debugger knows by other names. Throws an Error.
bool is_true_at_hit(const std::string& condition, Services& services);

}  // namespace pyext::dap
