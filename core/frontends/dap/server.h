#pragma once

// The debug adapter's inner half, which runs within gdb or lldb (relay.h has the outer half).
//
// It answers one request at a time, on the debugger's main thread, and always while the program
// stands still. For the editor the program is either *stopped* or *running*. While it is running,
// the server resumes it whenever no request is waiting.
//
//   Breakpoints   the editor's breakpoints and exception filters
//   Threads       the list of threads and workers
//   Stacks        call stacks, and the selection of a frame
//   Variables     scopes, values and expressions
//   Execution     whether the program is stopped, and the events that say so
//   Runner        resumes the program, and picks out the stops that are for the user

#include "frontends/dap/driver.h"
#include "frontends/dap/native_variables.h"

namespace pyext {
class Session;
}

namespace pyext::dap {

// Returns when the editor has gone. `link` is the socket to the relay.
void serve(int link, Session& session, Driver& driver, NativeVariables& native_variables);

}  // namespace pyext::dap
