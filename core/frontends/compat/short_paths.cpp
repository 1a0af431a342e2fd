#include "frontends/compat/short_paths.h"

#include <map>

#include "support/file.h"
#include "support/interrupt.h"

namespace pyext::compat {
namespace {

std::string path_from_package(const std::string& path, TargetFiles& files) {
  std::string_view folder = directory_name(path);
  while (!folder.empty() && files.open(fmt::format("{}/__init__.py", folder)))
    folder = directory_name(folder);
  const size_t start = path.find_first_not_of('/', folder.size());
  return start == std::string::npos ? path : path.substr(start);
}

}  // namespace

void shorten_paths(ProcessTrace& process, TargetFiles& files) {
  std::map<std::string, std::string> known;
  for (ThreadTrace& thread : process.threads) {
    for (TraceFrame& frame : thread.frames) {
      check_interrupt();
      const auto [found, is_new] = known.try_emplace(frame.file);
      if (is_new) found->second = path_from_package(frame.file, files);
      frame.short_file = found->second;
    }
  }
}

void keep_full_paths(ProcessTrace& process) {
  for (ThreadTrace& thread : process.threads) {
    for (TraceFrame& frame : thread.frames) frame.short_file = frame.file;
  }
}

}  // namespace pyext::compat
