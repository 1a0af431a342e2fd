#include "control/python_place.h"

#include "inspect/report/paths.h"
#include "inspect/report/stack_text.h"
#include "support/text.h"

namespace pyext::control {

std::string python_place(Host& host) {
  const ProcessStacks stacks =
      host.stop().read_stacks({host.selected_thread(), Detail::kShownFrames, false});
  std::string text;
  for (const ThreadStack& thread : stacks.threads) {
    for (size_t i = 0; i < thread.frames.size(); ++i) {
      const Site& site = *thread.frames[i].site;
      if (site.kind != FrameKind::kPython || contains(site.file, "importlib")) continue;
      const bool own = !library_path(site.file);
      if (own || text.empty()) text += frame_as_text(stacks, i, host.colours());
      if (own) break;
    }
  }
  return text.empty() ? "The thread runs no Python code.\n" : text;
}

}  // namespace pyext::control
