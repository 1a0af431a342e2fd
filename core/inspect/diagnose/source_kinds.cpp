#include "inspect/diagnose/source_kinds.h"

#include <algorithm>

#include "inspect/values/knowledge.h"
#include "support/file.h"

namespace pyext::diagnose {
namespace {

bool ends_with_any(std::string_view path, const std::vector<std::string_view>& extensions) {
  return std::ranges::any_of(extensions,
                             [&](std::string_view each) { return path.ends_with(each); });
}

}  // namespace

const builds::Language* language_of(std::string_view path) {
  for (const Knowledge* pack : pack_knowledge()) {
    const builds::Language* language = pack->source_language;
    if (language && (ends_with_any(path, language->extensions) ||
                     ends_with_any(path, language->included_extensions)))
      return language;
  }
  return nullptr;
}

const builds::Translation* translation_of(std::string_view path) {
  const builds::Language* language = language_of(path);
  return language && language->translation ? &*language->translation : nullptr;
}

bool is_source_name(std::string_view path) {
  return ends_with_any(path, {".c", ".cc", ".cpp", ".cxx", ".cu"}) || is_header_name(path) ||
         language_of(path);
}

bool is_header_name(std::string_view path) {
  const builds::Language* language = language_of(path);
  if (language) return ends_with_any(path, language->included_extensions);
  return ends_with_any(path, {".h", ".hh", ".hpp", ".hxx", ".cuh", ".inl", ".inc"});
}

std::vector<std::string> compiled_names(std::string_view path) {
  const builds::Translation* translation = translation_of(path);
  return translation ? translation->generated_names(base_name(path))
                     : std::vector{std::string(base_name(path))};
}

}  // namespace pyext::diagnose
