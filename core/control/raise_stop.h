#pragma once

#include "control/agent_channel.h"
#include "control/native_errors.h"
#include "control/raise_table.h"

namespace pyext::control {

// What to do at the agent's message "raise", from the selected thread.
Action on_raise(const Message& message, RaiseTable& table, const NativeErrors& errors, Host& host);

}  // namespace pyext::control
