#pragma once

#include <functional>
#include <map>
#include <optional>

#include "platform/arch/registers.h"

namespace pyext {

// Each thread's registers; none for a thread that would not stop, or was left alone.
using PausedThreads = std::map<int, std::optional<Registers>>;

// Stops every thread of a process, runs `inspect` on a helper thread, and lets the process go.
// Returns false, having run nothing, if the kernel does not let pyext trace the process.
//
// No signal is sent, and none that arrives meanwhile is lost. The kernel itself ends the pause if
// pyext dies. A process that was stopped before stays stopped. A thread that is blocked in the
// middle of a transfer is left alone, as a stop would end its call with a part of the bytes.
bool with_process_paused(int pid, const std::function<void(const PausedThreads&)>& inspect);

// The same for a process that the calling thread has seized. It is left with stops to be waited
// for.
bool with_tracee_paused(int pid, const std::function<void(const PausedThreads&)>& inspect);
// Begins such a pause, and does not wait for the threads to stop.
void interrupt_tracee(int pid);
// Like with_tracee_paused(), and it leaves no thread alone. For a process that is about to end.
void with_ending_tracee_paused(int pid, const std::function<void(const PausedThreads&)>& inspect);

}  // namespace pyext
