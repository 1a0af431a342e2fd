#pragma once

#include <string>

// What tracing can do on this machine, and the narrowest remedy where it cannot.
namespace pyext {

// Yama's setting; 0 where there is none.
int ptrace_scope();
// Whether pyext has CAP_SYS_PTRACE. Root in a container mostly lacks it.
bool may_trace_any_process();
// Whether Yama limits pyext to its descendants, and to processes that have named it as their
// tracer.
bool needs_tracees_consent();

// Whether this is gVisor's kernel. Its /proc does not list a process's signal handlers, and a
// thread that is resumed from a breakpoint sometimes crashes there.
bool is_gvisor();

// These two try it on a child.
bool can_trace_a_child();
// Some sandboxes have none, and a debugger finds that out only when it fails to resume.
bool has_debug_registers();

// The likely cause, and its remedy.
std::string why_children_cannot_be_traced();
// The same for a process whose memory the kernel has refused to open.
std::string why_not_permitted(int pid);
// The remedy if Yama forbids attaching to a running process; empty if it does not.
std::string remedy_for_yama();

}  // namespace pyext
