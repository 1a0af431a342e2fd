#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string_view>

#include "control/controller.h"
#include "inspect/report/style.h"
#include "inspect/target/debugger.h"
#include "inspect/values/stop.h"

namespace pyext {

struct Output {
  std::function<void(std::string_view)> write;
  Style style;
  bool shows_progress = false;
};

// The Python frame that the user chose. It holds while the debugger's own choice stays as it was.
struct Selection {
  int tid = 0;
  Address frame;
  Address debugger_frame;
};

// What a command works on. A debugger and the pyext program each have their own kind.
class Context {
 public:
  explicit Context(Output output) : output_(std::move(output)) {}
  virtual ~Context() = default;

  // These throw an Error if there is no process.
  virtual Stop& stop() = 0;
  virtual int selected_thread() = 0;

  // Null in the pyext program.
  virtual Debugger* debugger() = 0;
  virtual Selection& selection() = 0;
  // These throw an Error in the pyext program.
  virtual control::Controller& controller() = 0;
  virtual control::Host& host() = 0;

  // What the debugger is to do after the command.
  void resume(control::Resume how) { resume_ = how; }
  control::Resume resume() const { return resume_; }

  void print(std::string_view text) const { output_.write(text); }
  const Output& output() const { return output_; }
  const Style& style() const { return output_.style; }

 private:
  Output output_;
  control::Resume resume_ = control::Resume::kNo;
};

// The context of a target that no debugger holds. The thread that crashed is the selected one, or
// else the main thread.
class StandaloneContext final : public Context {
 public:
  StandaloneContext(Target& target, BinaryCache& cache, Output output)
      : Context(std::move(output)), stop_(target, cache) {}

  Stop& stop() override { return stop_; }
  int selected_thread() override;
  Debugger* debugger() override { return nullptr; }
  Selection& selection() override { return selection_; }
  control::Controller& controller() override;
  control::Host& host() override;

 private:
  Stop stop_;
  Selection selection_;
};

}  // namespace pyext
