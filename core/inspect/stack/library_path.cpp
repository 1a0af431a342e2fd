#include "inspect/stack/library_path.h"

namespace pyext {

std::optional<std::string_view> library_path(std::string_view path) {
  if (path.starts_with("<frozen ")) return path;
  for (const std::string_view folder : {"/site-packages/", "/dist-packages/"}) {
    const size_t at = path.rfind(folder);
    if (at != std::string_view::npos) return path.substr(at + folder.size());
  }
  for (const std::string_view folder : {"/lib/python3.", "/lib64/python3."}) {
    const size_t at = path.rfind(folder);
    if (at != std::string_view::npos) return path.substr(path.find('/', at + folder.size()) + 1);
  }
  return std::nullopt;
}

const Frame* innermost_own_frame(std::span<const Frame> frames) {
  const Frame* innermost = nullptr;
  for (const Frame& frame : frames) {
    if (!is_python(frame)) continue;
    // Beyond this are the frames that the parent had as it forked.
    if (innermost && frame.site->file.ends_with("multiprocessing/process.py")) break;
    if (!library_path(frame.site->file) && !frame.site->file.starts_with('<')) return &frame;
    if (!innermost) innermost = &frame;
  }
  return innermost;
}

}  // namespace pyext
