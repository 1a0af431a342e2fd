#include "inspect/stack/library_path.h"

#include <algorithm>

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

bool is_own_file(std::string_view path) {
  return !library_path(path) && !path.starts_with('<');
}

bool is_fork_launcher(std::string_view function, std::string_view file) {
  return (function.ends_with("_launch") && file.ends_with("multiprocessing/popen_fork.py")) ||
         (function == "main" && file.ends_with("multiprocessing/forkserver.py"));
}

std::span<const Frame> frames_since_fork(std::span<const Frame> frames) {
  return {frames.begin(), std::ranges::find_if(frames, [](const Frame& frame) {
            return is_python(frame) && is_fork_launcher(frame.site->function, frame.site->file);
          })};
}

const Frame* innermost_own_frame(std::span<const Frame> frames) {
  const Frame* innermost = nullptr;
  for (const Frame& frame : frames_since_fork(frames)) {
    if (!is_python(frame)) continue;
    if (is_own_file(frame.site->file)) return &frame;
    if (!innermost) innermost = &frame;
  }
  return innermost;
}

}  // namespace pyext
