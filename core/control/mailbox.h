#pragma once

#include <string>
#include <string_view>

#include "control/host.h"

// How pyext and its agent in the target talk. The agent notifies the debugger by calling the C
// library's `ctermid`, which programs have no use for, and on which pyext keeps a hidden
// breakpoint. The message is in the variables of the calling Python frame. One of those, `mailbox`,
// is a buffer for pyext's answer. If it stays empty, the agent knows that no debugger is listening.
// agent/debugger.py has the other half.
namespace pyext::control {

inline constexpr std::string_view kNotifyFunction = "ctermid";

// What the stub runs: agent/bootstrap.py.
std::string bootstrap_source();

// The answer to the message "load".
std::string agent_source();

// These two take a thread that stands in the agent, as ThreadStack::agent says.

// `field` is "kind", "numbers" or "text".
std::string read_message(const ThreadStack& thread, std::string_view field, Host& host);
// It replaces an earlier answer that the thread has not read yet.
void write_answer(const ThreadStack& thread, const std::string& answer, Host& host);

}  // namespace pyext::control
