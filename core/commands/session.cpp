#include "commands/session.h"

#include <memory>

#include "base/text.h"
#include "cpython/python.h"

namespace pyext {
namespace {

// Lives for one command, as the user may change memory and registers between two.
class DebuggerContext final : public Context {
 public:
  DebuggerContext(Inferior& inferior, BinaryCache& binaries, Output output)
      : Context(std::move(output)), inferior_(inferior), binaries_(binaries) {}
  DebuggerContext(const DebuggerContext&) = delete;
  DebuggerContext& operator=(const DebuggerContext&) = delete;

  Process& process() override {
    if (!process_) {
      target_ = target_of(inferior_);
      process_ = std::make_unique<Process>(*target_, binaries_);
    }
    return *process_;
  }

  int selected_thread() override {
    process();
    return inferior_.selected_thread();
  }

 private:
  Inferior& inferior_;
  BinaryCache& binaries_;
  std::unique_ptr<Target> target_;
  std::unique_ptr<Process> process_;
};

}  // namespace

void Session::run(std::string_view name, std::string_view line, Output output) {
  binaries_.drop_deleted();
  DebuggerContext context(inferior_, binaries_, std::move(output));
  run_command(context, name, line);
}

std::vector<BacktraceFrame> Session::python_frames() {
  if (!inferior_.origin()) return {};
  DebuggerContext context(inferior_, binaries_, {});
  if (!cpython::find_python(context.process()).python) return {};
  std::vector<BacktraceFrame> frames;
  const ProcessStacks stacks = context.read_stacks({context.selected_thread(), Detail::kNames});
  for (const ThreadStack& thread : stacks.threads) {
    for (const Frame& frame : thread.frames) {
      const Site& site = *frame.site;
      if (site.kind != FrameKind::kPython || !frame.sp) continue;
      frames.push_back({frame.sp, printable(site.function), printable(site.file), site.line});
    }
  }
  return frames;
}

}  // namespace pyext
