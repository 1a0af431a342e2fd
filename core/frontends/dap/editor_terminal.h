#pragma once

// Lets a job use the editor's terminal.
//
// An editor lends a terminal only by running a command in it. That command is a placeholder,
// `pyext dap --terminal NAME`. It tells the relay the terminal's path and its own environment, and
// then waits without reading. The job opens that terminal. The kernel sends the signals of the
// keyboard to the placeholder, which passes them on.

#include <optional>
#include <string>
#include <vector>

#include "frontends/dap/job.h"
#include "support/file.h"

namespace pyext::dap {

// The relay's end. The placeholder exits when this is destroyed.
class EditorTerminal {
 public:
  struct Lent {
    std::string path;
    Environment environment;
  };

  EditorTerminal();

  // For the editor to run.
  std::vector<std::string> command() const;
  // It is readable when it is time to call accept(), or after that take_signal().
  int descriptor() const { return link_ ? link_.get() : listener_.get(); }
  bool is_lent() const { return static_cast<bool>(link_); }

  // Nothing if another user has connected. Throws an Error if the placeholder has no terminal.
  std::optional<Lent> accept();
  // SIGHUP if the terminal has been closed.
  int take_signal();

 private:
  std::string name_;
  Descriptor listener_;
  Descriptor link_;
};

void run_placeholder(const std::string& name);

}  // namespace pyext::dap
