#include "frontends/dap/generated_sources.h"

#include "inspect/values/knowledge.h"
#include "support/file.h"

namespace pyext::dap {

GeneratedPlace find_generated_place(const std::string& source, int line) {
  for (const Knowledge* pack : pack_knowledge()) {
    const builds::Language* language = pack->source_language;
    if (!language || !language->translation ||
        std::ranges::none_of(language->extensions, [&](auto end) { return source.ends_with(end); }))
      continue;
    GeneratedPlace newest;
    for (const std::string& path : language->translation->generated_names(source)) {
      const std::optional<std::string> text = read_file(path);
      if (!text || modified(path) < modified(newest.file)) continue;
      builds::GeneratedLines code = language->translation->generated_lines(*text, source, line);
      if (!code.lines.empty()) newest = {path, std::move(code)};
    }
    return newest;
  }
  return {};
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
