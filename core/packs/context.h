#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string_view>

#include "control/controller.h"
#include "inspect/report/style.h"
#include "inspect/target/debugger.h"
#include "inspect/values/program.h"

namespace pyext {

struct Output {
  std::function<void(std::string_view)> write;
  Style style;
  bool shows_progress = false;
};

using control::Selection;

// What a command works on, in a debugger or in the pyext program.
class Context {
 public:
  Context(control::Host& host, control::Controller& controller, Output output)
      : host_(&host), controller_(&controller), output_(std::move(output)) {}
  // For a program that no debugger holds. The thread that crashed is the selected one, or else the
  // main thread.
  Context(Program& program, Output output) : program_(&program), output_(std::move(output)) {}

  // These throw an Error if there is no process.
  Stop& stop() { return host_ ? host_->stop() : program_->stop(); }
  int selected_thread();
  // In the pyext program: by its id or its name. Throws an Error unless exactly one thread fits.
  void select_thread(const std::string& wanted);

  // Null in the pyext program.
  Debugger* debugger() { return host_ ? &host_->debugger() : nullptr; }
  Selection& selection() { return host_ ? host_->selection() : own_selection_; }
  // These throw an Error in the pyext program.
  control::Controller& controller();
  control::Host& host();

  // What the debugger is to do after the command.
  void resume(control::Resume how) { resume_ = how; }
  control::Resume resume() const { return resume_; }

  void print(std::string_view text) const { output_.write(text); }
  const Output& output() const { return output_; }
  const Style& style() const { return output_.style; }

 private:
  control::Host* host_ = nullptr;
  control::Controller* controller_ = nullptr;
  Program* program_ = nullptr;
  Selection own_selection_;
  std::optional<int> own_thread_;
  Output output_;
  control::Resume resume_ = control::Resume::kNo;
};

// Throws an Error if pyext cannot stop in this program's Python code.
void require_live_python(Context& context);

}  // namespace pyext
