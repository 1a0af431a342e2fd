#pragma once

#include <string>
#include <string_view>

#include "control/host.h"

// How pyext and its agent in the target talk. The agent notifies the debugger by calling the C
// library's `ctermid`, which programs have no use for, and on which pyext keeps a hidden
// breakpoint. The message is in the variables of the calling Python frame. One of those, `box`, is
// the mailbox: a buffer for pyext's answer. If it stays empty, the agent knows that no debugger is
// listening. agent/debugger.py has the other half.
namespace pyext::control {

inline constexpr std::string_view kNotifyFunction = "ctermid";

// What the stub runs. If the agent is not loaded yet, it asks for the agent's source. The flag
// of `compile` stands for `from __future__ import annotations`, a statement that would import a
// module (see agent/modules.py). The flag's value changed in Python 3.8.3.
inline constexpr std::string_view kBootstrap = R"(import posix,sys
try:go=sys._pyext.check_in
except AttributeError:
 kind='load';box=bytearray(1<<16);posix.ctermid()
 exec(compile(box[:box.index(0)],'<pyext>','exec',1<<(20 if sys.hexversion<0x3080300 else 24)))
else:go())";

// The answer to the message "load".
std::string agent_source();

// These two take a thread that stands in the agent, as ThreadStack::agent says.

// `field` is "kind", "numbers" or "text".
std::string read_message(const ThreadStack& thread, std::string_view field, Host& host);
// It replaces an earlier answer that the thread has not read yet.
void write_answer(const ThreadStack& thread, const std::string& answer, Host& host);

}  // namespace pyext::control
