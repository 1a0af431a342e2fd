#include "inspect/report/paths.h"

#include <algorithm>

#include "support/file.h"

namespace pyext {

ShortPaths::ShortPaths(const ProcessStacks& process) {
  const Site* previous = nullptr;
  const auto add = [&](const Stack& stack) {
    for (const Frame& frame : stack.frames) {
      const Site& site = *frame.site;
      if (site.kind != FrameKind::kPython || std::exchange(previous, &site) == &site) continue;
      if (!site.file.starts_with('/') || library_path(site.file)) continue;
      std::string shared = shared_folder_.value_or(site.file);
      shared.erase(std::ranges::mismatch(shared, site.file).in1, shared.end());
      shared.resize(shared.rfind('/') + 1);
      shared_folder_ = std::move(shared);
    }
  };
  std::ranges::for_each(process.threads, add);
  std::ranges::for_each(process.suspended, add);
}

std::string_view ShortPaths::of(const Site& site) const {
  const std::string_view path = site.file;
  if (site.kind != FrameKind::kPython) return base_name(path);
  if (const auto installed = library_path(path)) return *installed;
  const bool shorten = shared_folder_ && shared_folder_ != "/" && path.starts_with(*shared_folder_);
  return shorten ? path.substr(shared_folder_->size()) : path;
}

}  // namespace pyext
