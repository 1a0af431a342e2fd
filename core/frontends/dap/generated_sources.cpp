#include "frontends/dap/generated_sources.h"

#include "inspect/values/knowledge.h"
#include "support/file.h"

namespace pyext::dap {

const builds::Language* language_of(const std::string& source) {
  const auto fits = [&](std::string_view extension) { return source.ends_with(extension); };
  for (const Knowledge* pack : pack_knowledge()) {
    const builds::Language* language = pack->source_language;
    if (language && (std::ranges::any_of(language->extensions, fits) ||
                     std::ranges::any_of(language->included_extensions, fits)))
      return language;
  }
  return nullptr;
}

GeneratedPlace find_generated_place(const std::string& source, int line) {
  const builds::Language* language = language_of(source);
  if (!language || !language->translation) return {};
  GeneratedPlace newest;
  for (const std::string& path : language->translation->generated_names(source)) {
    const std::optional<std::string> text = read_file(path);
    if (!text || modified(path) < modified(newest.file)) continue;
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
