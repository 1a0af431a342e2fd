#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "platform/memory/address.h"

namespace pyext::procfs {

// If /proc is missing or belongs to another pid namespace, its ids are of no use. Says so then,
// with the remedy; empty otherwise.
std::string why_unusable();

// In rising order; empty if the process is gone.
std::vector<int> thread_ids(int pid);

// "/proc/PID/task/TID/NAME".
std::string thread_file(int pid, int tid, std::string_view name);

// The first word of a line of a thread's status file, such as "TracerPid" or "State".
std::optional<std::string> status(int pid, int tid, std::string_view key);

// The same as a number; 0 if there is none.
int number(int pid, int tid, std::string_view key);
// Whether a set of signals there, such as "SigIgn", has this one.
bool has_signal(int tid, std::string_view key, int signal);
// Whether it has a handler for a signal that asks a program for something, such as SIGTERM. SIGINT
// does not count, as every Python has a handler for that.
bool catches_requests(int tid);
bool has_capability(int tid, int capability);
// The id that a thread has in its own pid namespace.
int innermost_id(int pid, int tid);
// Whether that id can differ from the one that pyext sees.
bool is_in_inner_pid_namespace(int pid);
// The process that a thread belongs to; 0 if it is gone.
int process_of(int tid);

// All processes, in rising order.
std::vector<int> process_ids();
// The numbers of pyext's own open descriptors, in rising order. One of them, which was used to
// list them, is closed again.
std::vector<int> own_descriptors();
std::vector<int> descriptors(int pid);
// These processes, and then their children and all below.
std::vector<int> with_descendants(const std::vector<int>& pids);

// In nanoseconds since 1970, and up to a second late; 0 if it is not known.
int64_t start_time(int pid);

// The main thread's stack pointer as the program began; null if it is not known.
Address start_of_stack(int pid);

// The processor time that all its threads have used, in seconds.
double cpu_seconds(int pid);

// How often a thread has left a processor. While it stays asleep, this does not change.
uint64_t wakings(int pid, int tid);

struct SystemCall {
  int64_t number = -1;  // -1 for a thread that has stopped outside any call
  std::array<Address, 6> arguments{};
  Address sp;
  Address pc;
};
// Nothing if the thread is running, or the kernel does not say.
std::optional<SystemCall> system_call(int pid, int tid);

// The process that traces any of its threads; 0 if none does.
int tracer_of(int pid);

// Gone, or a zombie.
bool has_exited(int pid, int tid);

// The kernel's name for a thread.
std::string name(int pid, int tid);

// A process's arguments, each ended by a zero byte; empty if the process is gone.
std::string command_line(int pid);
// The same, one by one.
std::vector<std::string> arguments(int pid);

// The kernel's PF_FORKNOEXEC, among the flags of a task.
inline constexpr uint64_t kForkedWithoutExec = 0x40;
bool is_forked(int pid);

}  // namespace pyext::procfs
