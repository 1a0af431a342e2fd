#pragma once

#include <string>

#include "frontends/compat/trace.h"

// py-spy's text and JSON. Neither lets a control character of the target through.
namespace pyext::compat {

// The threads, oldest first. A core does not say which threads were active.
std::string threads_as_text(const ProcessTrace& process, bool shows_activity);

std::string threads_as_json(const ProcessTrace& process);

}  // namespace pyext::compat
