#pragma once

#include <functional>
#include <string_view>

#include "report/style.h"
#include "stack/merge.h"
#include "symbols/process.h"

namespace pyext {

struct Output {
  std::function<void(std::string_view)> write;
  Style style;
};

// What a command works on. A debugger and the pyext program each have their own kind.
class Context {
 public:
  explicit Context(Output output) : output_(std::move(output)) {}
  virtual ~Context() = default;

  // These throw an Error if there is no process.
  virtual Process& process() = 0;
  virtual int selected_thread() = 0;

  ProcessStacks read_stacks(const StackRequest& request);

  void print(std::string_view text) const { output_.write(text); }
  const Style& style() const { return output_.style; }

 private:
  Output output_;
};

// The context of a target that no debugger holds. The thread that crashed is the selected one, or
// else the main thread.
class StandaloneContext final : public Context {
 public:
  StandaloneContext(Target& target, BinaryCache& cache, Output output)
      : Context(std::move(output)), process_(target, cache) {}

  Process& process() override { return process_; }
  int selected_thread() override;

 private:
  Process process_;
};

// Runs the command `name` of the table with the arguments in `line`.
void run_command(Context& context, std::string_view name, std::string_view line);

}  // namespace pyext
