#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

// How a Python project builds its extensions, and how it is installed. This folder only reads
// files.
namespace pyext::builds {

// A package that a project needs for its build.
struct Requirement {
  std::string text;             // as pip takes it
  std::string name;             // normalised
  std::string minimum;          // the version after ">=", if there is one
  bool is_conditional = false;  // it has a marker, which pyext does not evaluate
};

// A folder with a pyproject.toml or a setup.py.
struct Project {
  std::string folder;
  std::string name;     // normalised; from the folder's name if pyproject.toml has none
  std::string backend;  // the module in `build-backend`; empty if none is named
  std::vector<Requirement> requirements;
  std::string settings;  // the text of pyproject.toml

  static std::optional<Project> read(const std::string& folder);

  bool has(std::string_view file) const;
};

// "Foo_Bar" and "foo.bar" both give "foo-bar".
std::string normalised_name(std::string_view name);

// Whether `path` lies below `folder`. Both are canonical.
bool is_below(std::string_view path, std::string_view folder);

}  // namespace pyext::builds
