#pragma once

// This folder answers `py-spy dump`, for the tools that run that command and read its output.
//
// The script `py-spy` starts `pyext py-spy`, which takes py-spy's command line. trace_reader.h then
// reads a target into the plain data below, and trace_output.h writes that as py-spy's text or
// JSON. real_py_spy.h passes all other subcommands on.

#include <optional>
#include <string>
#include <vector>

#include "platform/memory/address.h"

namespace pyext::compat {

struct TraceVariable {
  std::string name;
  Address address;
  bool is_argument = false;
  std::string text;
};

struct TraceFrame {
  std::string name;
  std::string file;
  std::optional<std::string> short_file;
  std::optional<std::string> module;  // of a native frame
  int line = 0;                       // 0 if it is not known
  std::optional<std::vector<TraceVariable>> variables;
  // Both mark the first frame of a run of the interpreter loop: one up to 3.11, and the other from
  // 3.12. py-spy also sets the second for a thread's outermost frame, and both for a native frame.
  bool is_entry = false;
  bool is_shim_entry = false;
};

struct ThreadTrace {
  Address pthread;
  int tid = 0;  // 0 if it is not known
  std::optional<std::string> name;
  bool is_active = true;
  bool holds_gil = false;
  std::vector<TraceFrame> frames;  // innermost first
};

struct ProcessTrace {
  int pid = 0;
  std::string python_version;
  std::vector<ThreadTrace> threads;  // those that Python knows, newest first
  std::vector<std::string> notes;    // on what could not be read
};

}  // namespace pyext::compat
