#include "control/python_place.h"

#include "inspect/report/paths.h"
#include "support/text.h"

namespace pyext::control {

std::vector<size_t> python_positions(const ThreadStack& thread) {
  std::vector<size_t> shown;
  for (size_t i = 0; i < thread.frames.size(); ++i) {
    const Site& site = *thread.frames[i].site;
    if (site.kind != FrameKind::kPython || contains(site.file, "importlib")) continue;
    const bool own = !library_path(site.file);
    if (own || shown.empty()) shown.push_back(i);
    if (own) break;
  }
  return shown;
}

StopPlace python_place(Host& host) {
  ProcessStacks stacks =
      host.stop().read_stacks({host.selected_thread(), Detail::kShownFrames, false});
  std::vector<size_t> shown;
  if (!stacks.threads.empty()) shown = python_positions(stacks.threads.front());
  return {std::move(stacks), std::move(shown)};
}

}  // namespace pyext::control
