#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace pyext {

enum class DebuggerKind : uint8_t { kGdb, kCudaGdb, kLldb };

struct DebuggerProgram {
  DebuggerKind kind = DebuggerKind::kGdb;
  std::string name;  // "lldb-19"
  std::string path;  // empty if it is not installed
};

// Those on PATH: gdb, cuda-gdb, lldb, and lldb under Debian's names such as lldb-19.
std::vector<DebuggerProgram> find_debuggers();
// The one in PYEXT_DEBUGGER, if that is set. Its name says whether it is an lldb or a gdb.
std::optional<DebuggerProgram> chosen_debugger();
// One of each kind, installed or not.
std::vector<DebuggerProgram> usual_debuggers();

// All the init files that the debugger looks for, in its order. It reads only the first that
// exists; the last is the usual one.
std::vector<std::string> init_files(const DebuggerProgram& debugger);
std::string init_file_in_use(const DebuggerProgram& debugger);

// The line that loads the plugin from `share`, the installed share/pyext folder.
std::string load_line(DebuggerKind kind, std::string_view share);

// Starts the debugger with the user's init files. Returns nothing if the plugin then answers, and
// else what the debugger printed.
std::string why_plugin_fails(const DebuggerProgram& debugger);

}  // namespace pyext
