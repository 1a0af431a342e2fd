#include "frontends/dap/generated_sources.h"

#include <fmt/format.h>

#include <algorithm>
#include <filesystem>

#include "inspect/diagnose/source_kinds.h"
#include "support/file.h"
#include "support/text.h"

namespace pyext::dap {
namespace {

// A source may be included by another one, and then has no generated file of its own.
std::vector<std::string> generated_files_beside(const std::string& source,
                                                const builds::Language& language) {
  std::vector<std::string> paths;
  std::error_code failure;
  for (std::filesystem::directory_iterator entry(directory_name(source), failure), end;
       language.translation && !failure && entry != end; entry.increment(failure)) {
    if (std::ranges::count(language.extensions, entry->path().extension().native()) > 0)
      std::ranges::move(language.translation->generated_names(entry->path().native()),
                        std::back_inserter(paths));
  }
  return paths;
}

}  // namespace

GeneratedPlace find_generated_place(const std::string& source, int line) {
  const builds::Language* language = diagnose::language_of(source);
  if (!language || !language->translation) return {};
  GeneratedPlace newest;
  for (const std::string& path : generated_files_beside(source, *language)) {
    const std::optional<std::string> text = read_file(path);
    if (!text || !contains(*text, base_name(source)) || modified(path) < modified(newest.file))
      continue;
    builds::GeneratedLines code = language->translation->generated_lines(*text, source, line);
    if (!code.lines.empty()) newest = {path, std::move(code)};
  }
  return newest;
}

std::string find_original_file(const std::string& file, const std::string& generated_file) {
  for (std::string_view folder = directory_name(generated_file); !folder.empty();
       folder = directory_name(folder)) {
    std::string path = fmt::format("{}/{}", folder, file);
    if (file_id(path)) return path;
  }
  return "";
}

}  // namespace pyext::dap
