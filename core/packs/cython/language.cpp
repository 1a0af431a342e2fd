#include "packs/cython/language.h"

#include <fmt/format.h>

#include <algorithm>

#include "packs/cython/lines.h"
#include "support/file.h"
#include "support/text.h"

namespace pyext::cython {
namespace {

// cythonize() replaces the extension. Meson adds to it, and so do some CMake modules.
std::vector<std::string> generated_names(std::string_view name) {
  std::vector<std::string> names;
  for (const std::string_view stem : {name.substr(0, name.rfind('.')), name}) {
    for (const std::string_view extension : {".c", ".cpp", ".cxx"})
      names.push_back(fmt::format("{}{}", stem, extension));
  }
  return names;
}

std::string line_directive(size_t line, std::string_view path) {
  std::string escaped;
  for (const char c : path) {
    if (c == '"' || c == '\\') escaped += '\\';
    escaped += c;
  }
  return fmt::format("#line {} \"{}\"\n", line, escaped);
}

// A marker names its file from the top of the package. Empty for a file of Cython's own.
std::string marked_file(std::string_view name, const std::string& source) {
  for (std::string_view folder = directory_name(source); !folder.empty();
       folder = directory_name(folder)) {
    std::string path =
        name.starts_with('/') ? std::string(name) : fmt::format("{}/{}", folder, name);
    if (file_id(path)) return path;
  }
  return "";
}

// Only the two kinds of comment that Cython writes need be known: whole lines, and the end of one.
bool ends_in_comment(std::string_view line, bool starts_in_comment) {
  if (!starts_in_comment && !trim(line).starts_with("/*")) return false;
  return !contains(line, "*/");
}

// Cython's own option would change the user's generated file, and annotate=True turns it off. The
// markers say the same: each holds for the code up to the next one, or to the function's end.
std::optional<std::string> with_lines(std::string_view text, const std::string& generated,
                                      const std::string& source) {
  if (!contains(text, base_name(source))) return std::nullopt;
  if (contains(text, "\n#line ") && contains(text, fmt::format("{}\"\n", base_name(source))))
    return std::string(text);
  std::string result = line_directive(1, generated);
  std::string directive;   // for the present statement; empty outside of the user's code
  std::string definition;  // the last one, which in a wrapper is that of its `def`
  bool from_source = false;
  bool in_comment = false;
  bool continued = false;
  size_t number = 0;
  for (const std::string_view line : split(text, '\n')) {
    ++number;
    const bool was_marked = !directive.empty();
    if (const auto marker = in_comment ? std::nullopt : parse_marker(line)) {
      const std::string file = marked_file(marker->file, source);
      from_source = from_source || file == source;
      definition = directive = file.empty() ? "" : line_directive(marker->line, file);
      if (was_marked && directive.empty()) result += line_directive(number, generated);
    } else if (line.starts_with("static ") && contains(line, "__pyx_pf_") && line.ends_with('{')) {
      directive = definition;
    }
    if (!in_comment && !continued) result += directive;
    result.append(line).append("\n");
    in_comment = ends_in_comment(line, in_comment);
    continued = line.ends_with('\\');
    if (line == "}" && !std::exchange(directive, "").empty())
      result += line_directive(number + 1, generated);
  }
  return from_source ? std::optional(std::move(result)) : std::nullopt;
}

int definition_line(std::string_view text, std::string_view function) {
  int number = 0;
  for (std::string_view line : split(text, '\n')) {
    ++number;
    const std::string_view head = line.substr(0, line.find('('));
    const std::string_view keyword = take_word(line);
    if ((keyword == "def" || keyword == "cdef" || keyword == "cpdef") && contains(line, "(") &&
        !contains(head, "=") && head.substr(head.find_last_of(" *") + 1) == function)
      return number;
  }
  return 0;
}

}  // namespace

const builds::Language& language() {
  static const builds::Language kLanguage{
      .name = "Cython",
      .extensions = {".pyx"},
      .included_extensions = {".pxi", ".pxd"},
      .translation = builds::Translation{.generated_names = generated_names,
                                         .option = "emit_linenums",
                                         .flag = "--line-directives",
                                         .with_lines = with_lines,
                                         .definition_line = definition_line,
                                         .generated_lines = generated_lines}};
  return kLanguage;
}

}  // namespace pyext::cython
