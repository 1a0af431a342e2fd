#pragma once

#include <sys/wait.h>

#include <csignal>
#include <optional>

#include "platform/arch/registers.h"

// What a tracer can ask of its children and of a thread that has stopped for it.
namespace pyext {

// The signal of a stop at a system call, under PTRACE_O_TRACESYSGOOD.
inline constexpr int kSystemCallStop = SIGTRAP | 0x80;

// waitid(), with the result that Linux would give even under gVisor. A ptrace stop has the code
// CLD_TRAPPED, and as its status the signal, with any PTRACE_EVENT_* in the next byte. si_pid is 0
// if there is no event. Returns nothing if there is no such child.
std::optional<siginfo_t> wait_for_event(idtype_t kind, int id, int options);

// Whether the calling thread is the tracer of this process.
bool is_own_tracee(int pid);

// Nothing if the thread has been killed meanwhile.
std::optional<Registers> registers_of_tracee(int tid);

// At PTRACE_EVENT_EXIT, the status that wait() will give. At a fork, the child's pid.
int event_message(int tid);

// Whether a stopped thread is in exit_group(), which ends all threads of its process.
bool ends_its_process(int tid);
// The thread that has called exit_group(), if it has not gone yet.
std::optional<int> exiting_thread(int pid);

// Makes the thread's process name this one with PR_SET_PTRACER, so that Yama lets this process and
// its children attach later. The thread runs that one system call, and then stands as before, but
// without the signal that it had stopped at. Returns false if that could not be done.
bool obtain_consent_to_attach(int tid);

}  // namespace pyext
