#pragma once

#include <string>

// What tracing can do on this machine.
namespace pyext {

// Yama's setting; 0 where there is none.
int ptrace_scope();

// These two try it on a child.
bool can_trace_a_child();
// Some sandboxes have none, and a debugger finds that out only when it fails to resume.
bool has_debug_registers();

// The likely cause, and its remedy.
std::string why_children_cannot_be_traced();

}  // namespace pyext
