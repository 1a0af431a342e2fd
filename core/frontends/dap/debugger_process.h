#pragma once

#include <string>
#include <string_view>

#include "frontends/dap/framing.h"
#include "support/file.h"

namespace pyext::dap {

// The gdb, cuda-gdb or lldb in which the Server runs, as a child of the relay.
class DebuggerProcess {
 public:
  // The one in PYEXT_DEBUGGER, or else the first on PATH. Throws an Error if there is none.
  DebuggerProcess();

  int pid() const { return pid_; }
  // For poll(). Each is -1 once it has been closed.
  int link() const { return link_.get(); }
  int output() const { return output_.get(); }

  // It never waits, as the Server may be waiting to write too. Call flush() when link() is
  // writable.
  void send(const Json& message);
  bool has_unsent() const { return !unsent_.empty(); }
  void flush();
  // Tells the Server that the editor has gone.
  void end_input();

  void receive();
  std::optional<Json> take_message() { return reader_.take(); }
  // What the debugger itself prints goes only to the log, and into why_it_ended().
  void read_output();
  std::string why_it_ended();

 private:
  std::string name_;
  int pid_ = 0;
  Descriptor link_;
  Descriptor output_;
  MessageReader reader_;
  std::string unsent_;
  std::string last_output_;
};

}  // namespace pyext::dap
