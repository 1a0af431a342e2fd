#pragma once

// What packs tell break-why and `pyext debuginfo` about builds. A pack for a build backend sets
// Knowledge::build_backend, and one for a language sets Knowledge::source_language.
//
// A backend turns a Situation into one shell command, with the helpers at the end of this file:
//
//   std::string debug_command(const Situation& situation) {
//     return install_command(situation, {"build-type=debug"});
//   }

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "inspect/builds/environment.h"
#include "inspect/builds/project.h"

namespace pyext::builds {

// Where the code of one line of a source starts in the file that was generated from it.
struct GeneratedLines {
  int source_line = 0;     // the first that has code, from the line that was asked for on
  std::vector<int> lines;  // one for each function that has this code
};

// A language whose compiler writes C or C++, which the build then compiles.
struct Translation {
  // The names that the generated file may have, for the name of a source.
  std::vector<std::string> (*generated_names)(std::string_view name) = nullptr;
  std::string_view
      option;             // that makes the compiler write #line directives, as its manual calls it
  std::string_view flag;  // the same, on the compiler's command line
  // The text of the file `generated`, with #line directives that lead to `source`. Nothing if it
  // does not say that it was generated from that source.
  std::optional<std::string> (*with_lines)(std::string_view text, const std::string& generated,
                                           const std::string& source) = nullptr;
  // The line at which the text of a source defines a function; 0 if it does not.
  int (*definition_line)(std::string_view text, std::string_view function) = nullptr;
  // From the text of a generated file. It has no lines if the file has #line directives.
  GeneratedLines (*generated_lines)(std::string_view text, const std::string& source,
                                    int line) = nullptr;
};

// A language other than C and C++.
struct Language {
  std::string_view name;
  std::vector<std::string_view> extensions;           // of files that are compiled
  std::vector<std::string_view> included_extensions;  // of files that those include
  // Parts of the paths of its standard library and of downloaded packages.
  std::vector<std::string_view> foreign_paths;
  std::optional<Translation> translation;
};

// A library of a project lacks the lines of a source.
struct Situation {
  const Project& project;
  const Environment& environment;
  const Distribution* installed = nullptr;  // the project's package, wherever it came from
  std::string library;                      // empty if none has been built
  bool is_installed_copy = false;           // the library is a file of `installed`
  std::string build;                        // the CMake or Ninja folder that it lies in, if any
  std::string source;                       // the file to compile
  const Language* language = nullptr;       // null for C and C++

  bool is_editable() const;
  const Translation* translation() const {
    return language && language->translation ? &*language->translation : nullptr;
  }
};

struct Backend {
  bool (*builds)(const Project&) = nullptr;
  // The command after which the program loads a library with those lines. Empty if the library is
  // not of this backend's making, or if it knows of no command.
  std::string (*debug_command)(const Situation&) = nullptr;
};

// As a word for the shell, relative to the working folder if it lies below that.
std::string shown_path(const std::string& path);

// Builds and installs the project again in the way in which it is installed now, with these
// `--config-settings`. `tools` are the programs that the backend runs from PATH.
std::string install_command(const Situation& situation, const std::vector<std::string>& settings,
                            const std::vector<std::string_view>& tools = {});

// Installs other packages into the program's Python.
std::string add_packages_command(const Situation& situation,
                                 const std::vector<Requirement>& packages);

// `pyext debuginfo`. It names `python` unless that is empty, or is the python3 on PATH.
std::string debuginfo_command(const std::string& source, const std::string& build,
                              const std::string& python);

}  // namespace pyext::builds
