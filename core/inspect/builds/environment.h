#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "inspect/builds/project.h"

namespace pyext::builds {

// An installed package, as its NAME-VERSION.dist-info folder describes it.
struct Distribution {
  std::string name;  // normalised
  std::string version;
  std::string metadata;  // that folder
  std::string project;   // the folder that it was installed from; empty if it came as a wheel
  bool editable = false;

  // "pip", "uv".
  std::string installer() const;
  // The canonical paths of the shared libraries that it has installed.
  std::vector<std::string> libraries() const;
};

// Those in one folder such as site-packages.
std::vector<Distribution> distributions_in(const std::string& folder);

// A Python and its packages.
struct Environment {
  std::string python;  // empty if it is not known
  std::vector<Distribution> distributions;

  // That of a program with these files, among which is its executable.
  static Environment of_program(const std::vector<std::string>& files);

  const Distribution* named(std::string_view name) const;
  bool satisfies(const Requirement& requirement) const;
};

// Whether a library was put in place by a package manager, for Python, conda or the system.
bool is_packaged(const std::string& library);

}  // namespace pyext::builds
