#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "inspect/diagnose/frames.h"
#include "inspect/values/stop.h"

// Small questions about a thread.
namespace pyext::diagnose {

// Null if there was no crash, or its thread is not among the stacks.
const ThreadStack* crashed_thread(const ProcessStacks& stacks);
// The same, or for a death the thread that exited or sent the signal, or else the main one.
const ThreadStack* dying_thread(const ProcessStacks& stacks);

// The innermost native frame of a function with this short name; null if there is none.
const Frame* native_frame(const ThreadStack& thread, std::string_view function);

// The innermost Python frame of a function whose name and file end so; null if there is none.
const Frame* python_frame(const ThreadStack& thread, std::string_view function,
                          std::string_view file);
const Frame* innermost_python(const ThreadStack& thread);
bool runs(const Frame& frame, std::string_view function, std::string_view file);

// A frame's variable, or an attribute of it. Null if there is none.
cpython::Object variable(Stop& stop, const Frame& frame, std::string_view name,
                         std::string_view attribute = {});
// Nothing unless the object is True or False.
std::optional<bool> bool_of(Stop& stop, cpython::Object object);
// Nothing unless the object is an int that is not negative.
std::optional<uint64_t> number_of(Stop& stop, cpython::Object object);
// Its repr, only for showing; empty for null.
std::string text_of_object(Stop& stop, cpython::Object object);

struct FutexWait {
  Address word;
  uint64_t expected = 0;
  bool is_private = false;  // to this process
  bool is_plain = false;    // FUTEX_WAIT, which glibc uses for locks but not for conditions
};

// Nothing unless the thread sleeps on a futex; with `for_ever`, with no time limit.
std::optional<FutexWait> futex_wait(Process& process, const ThreadStack& thread, bool for_ever);

}  // namespace pyext::diagnose
