#include "frontends/dap/source_map.h"

#include <filesystem>

namespace pyext::dap {
namespace {

std::string as_folder(const std::string& path) {
  return (std::filesystem::path(path) / "").lexically_normal();
}

// Of two folders that fit, the longer comes later in the map.
std::string with_folder_replaced(const std::string& path,
                                 const std::map<std::string, std::string>& folders) {
  for (auto each = folders.rbegin(); each != folders.rend(); ++each) {
    if (path.starts_with(each->first)) return each->second + path.substr(each->first.size());
  }
  return path;
}

}  // namespace

void SourceMap::set_first_numbers(const Json& initialize_arguments) {
  const auto first = [&](const char* name) {
    return optional_argument<bool>(initialize_arguments, name).value_or(true) ? 1 : 0;
  };
  first_line_ = first("linesStartAt1");
  first_column_ = first("columnsStartAt1");
}

void SourceMap::set_folders(const Json& arguments) {
  using Folders = std::map<std::string, std::string>;
  for (const auto& [from, to] :
       optional_argument<Folders>(arguments, "sourceFileMap").value_or(Folders())) {
    to_editor_[as_folder(from)] = as_folder(to);
    to_program_[as_folder(to)] = as_folder(from);
  }
}

std::string SourceMap::to_editor(const std::string& path) const {
  return with_folder_replaced(std::filesystem::path(path).lexically_normal(), to_editor_);
}

std::string SourceMap::to_program(const std::string& path) const {
  return with_folder_replaced(path, to_program_);
}

}  // namespace pyext::dap
