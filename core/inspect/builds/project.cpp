#include "inspect/builds/project.h"

#include <algorithm>
#include <cctype>

#include "support/file.h"
#include "support/text.h"

namespace pyext::builds {
namespace {

constexpr size_t kLargestSettings = size_t{1} << 20;

// The TOML string, or the array of them, that `text` starts with.
std::vector<std::string> leading_strings(std::string_view text) {
  const bool is_array = text.starts_with('[');
  std::vector<std::string> strings;
  for (size_t at = 0; at < text.size() && text[at] != (is_array ? ']' : '\n'); ++at) {
    const char c = text[at];
    if (c == '#') at = std::min(text.find('\n', at), text.size()) - 1;
    if (c != '"' && c != '\'') continue;
    std::string& value = strings.emplace_back();
    for (++at; at < text.size() && text[at] != c; ++at) {
      if (c == '"' && text[at] == '\\' && at + 1 < text.size()) ++at;
      value += text[at];
    }
  }
  return strings;
}

// The strings of `key = …` under `[table]`. Three keys of this plain form are all that pyext needs
// of TOML. One that is written in another way counts as missing.
std::vector<std::string> strings_at(std::string_view toml, std::string_view table,
                                    std::string_view key) {
  bool in_table = false;
  for (const std::string_view whole : split(toml, '\n')) {
    const std::string_view line = trim(whole);
    if (line.starts_with('[')) in_table = trim(line.substr(1, line.find(']') - 1)) == table;
    const size_t equals = line.find('=');
    if (!in_table || equals == std::string_view::npos || trim(line.substr(0, equals)) != key)
      continue;
    const auto start = static_cast<size_t>(line.data() - toml.data()) + equals + 1;
    return leading_strings(trim(toml.substr(start)));
  }
  return {};
}

Requirement parse_requirement(const std::string& text) {
  const std::string_view condition = std::string_view(text).substr(0, text.find(';'));
  Requirement requirement{
      .text = text,
      .name = normalised_name(condition.substr(0, condition.find_first_of(" <>=!~[(@"))),
      .is_conditional = condition.size() < text.size()};
  if (const size_t at = condition.find(">="); at != std::string_view::npos)
    requirement.minimum = trim(split(condition.substr(at + 2), ',').front());
  return requirement;
}

// An unpacked source package is called NAME-VERSION.
std::string_view without_version(std::string_view name) {
  const size_t dash = name.rfind('-');
  const bool has_version =
      dash != std::string_view::npos && parse_unsigned(name.substr(dash + 1, 1));
  return has_version ? name.substr(0, dash) : name;
}

}  // namespace

std::optional<Project> Project::read(const std::string& folder) {
  Project project{.folder = folder};
  auto settings = read_file(folder + "/pyproject.toml", kLargestSettings);
  if (!settings && !project.has("setup.py")) return std::nullopt;
  project.settings = std::move(settings).value_or("");
  const auto name = strings_at(project.settings, "project", "name");
  project.name = normalised_name(name.empty() ? without_version(base_name(folder)) : name[0]);
  const auto backend = strings_at(project.settings, "build-system", "build-backend");
  if (!backend.empty()) project.backend = backend[0];
  for (const std::string& text : strings_at(project.settings, "build-system", "requires")) {
    // Anything else would be an option of pip.
    if (std::isalnum(static_cast<unsigned char>(text[0])))
      project.requirements.push_back(parse_requirement(text));
  }
  return project;
}

bool Project::has(std::string_view file) const {
  return file_id(folder + "/" + std::string(file)).has_value();
}

std::string normalised_name(std::string_view name) {
  std::string result(name);
  for (char& c : result)
    c = c == '_' || c == '.' ? '-' : static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  return result;
}

bool is_below(std::string_view path, std::string_view folder) {
  return !folder.empty() && path.starts_with(folder) && path.substr(folder.size()).starts_with('/');
}

}  // namespace pyext::builds
