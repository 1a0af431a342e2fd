#include "inspect/diagnose/compiled_files.h"

#include "inspect/values/knowledge.h"
#include "support/file.h"

namespace pyext::diagnose {

std::string original_name(std::string_view name) {
  for (const Knowledge* pack : pack_knowledge()) {
    if (auto original = pack->original_source ? pack->original_source(name) : std::nullopt)
      return std::move(*original);
  }
  return std::string(name);
}

std::vector<std::string> compiled_files(const Binary& binary) {
  std::vector<std::string> files;
  for (const std::string_view name : binary.fullest_table().source_files()) {
    if (!name.empty() && name != "crtstuff.c" && !name.ends_with(".o") && name[0] != '<')
      files.push_back(original_name(base_name(name)));
  }
  return files;
}

}  // namespace pyext::diagnose
