#include "platform/memory/omitted_reads.h"

#include <fmt/format.h>

#include <utility>

#include "support/text.h"

namespace pyext {
namespace {

thread_local OmittedReads* innermost = nullptr;

std::string as_it_is_now(const std::set<std::string>& paths) {
  return fmt::format("{} as {} now", list_of({paths.begin(), paths.end()}),
                     paths.size() == 1 ? "that file is" : "those files are");
}

}  // namespace

OmittedReads::OmittedReads() : outer_(std::exchange(innermost, this)) {}

OmittedReads::~OmittedReads() {
  innermost = outer_;
}

void OmittedReads::record(const std::string& path) {
  if (innermost) innermost->paths_.insert(path);
}

std::string OmittedReads::marked(std::string text) const {
  if (paths_.empty()) return text;
  return fmt::format("{} [not in the core: read from {}]", text, as_it_is_now(paths_));
}

std::string OmittedReads::note() const {
  if (paths_.empty()) return "";
  return fmt::format(
      "Some of these values are not in the core. They were read from {}, and may differ from what "
      "the process had.",
      as_it_is_now(paths_));
}

}  // namespace pyext
