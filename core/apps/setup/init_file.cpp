#include "apps/setup/init_file.h"

#include <fmt/format.h>

#include <vector>

#include "support/text.h"

namespace pyext {
namespace {

constexpr std::string_view kComment = "# Added by `pyext setup`; `pyext setup --remove` undoes it.";

bool loads_pyext(std::string_view line) {
  line = trim(line);
  while (line.ends_with('"') || line.ends_with('\'') || line.ends_with('/')) line.remove_suffix(1);
  return (line.starts_with("source ") && line.ends_with("/share/pyext/pyext.gdb")) ||
         (line.starts_with("command script import ") && line.ends_with("/share/pyext/pyext_lldb"));
}

// Each with its line end.
std::vector<std::string_view> lines_of(std::string_view content) {
  std::vector<std::string_view> lines;
  while (!content.empty()) {
    const size_t end = content.find('\n');
    lines.push_back(content.substr(0, end == std::string_view::npos ? end : end + 1));
    content.remove_prefix(lines.back().size());
  }
  return lines;
}

}  // namespace

std::string with_load_line(std::string_view content, std::string_view line) {
  const std::string_view newline = contains(content, "\r\n") ? "\r\n" : "\n";
  std::string edited;
  bool present = false;
  for (const std::string_view old : lines_of(content)) {
    present = present || loads_pyext(old);
    const bool stale = loads_pyext(old) && trim(old) != line;
    edited += stale ? std::string(line).append(newline) : std::string(old);
  }
  if (present) return edited;
  // A file without a last line end stays so, which lets --remove give back the same bytes.
  const std::string added = fmt::format("{}{}{}", kComment, newline, line);
  const bool unfinished = !content.empty() && !content.ends_with('\n');
  return unfinished ? edited.append(newline).append(added) : edited.append(added).append(newline);
}

std::string without_load_line(std::string_view content) {
  std::string edited;
  for (const std::string_view old : lines_of(content)) {
    if (!loads_pyext(old) && trim(old) != kComment) {
      edited += old;
    } else if (!old.ends_with('\n') && edited.ends_with('\n')) {
      edited.resize(edited.size() - (edited.ends_with("\r\n") ? 2 : 1));
    }
  }
  return edited;
}

}  // namespace pyext
