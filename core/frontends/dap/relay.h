#pragma once

// `pyext dap` is two processes, and this is the outer one.
//
//   editor ── Relay ── debugger, with the Server inside (server.h) ── the job
//
// The relay passes messages on in both directions. It does the work that must not depend on the
// debugger, which may be busy or may crash: it rejects damaged messages, prepares the job's command
// and streams, passes its output on, and ends every process of the session at the end.
namespace pyext::dap {

// Speaks the protocol on standard input and output, until the session is over. Returns the exit
// status.
int run_adapter();

}  // namespace pyext::dap
