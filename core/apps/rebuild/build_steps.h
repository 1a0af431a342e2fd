#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

// What a build runs, as its own files say.
namespace pyext::rebuild {

// All paths are absolute.
struct BuildStep {
  std::filesystem::path folder;  // in which it runs
  std::string command;
  std::filesystem::path source;  // empty unless it compiles one
  std::filesystem::path output;
  // The steps of a setup.py are recorded, not run, so their outputs do not exist. What the user's
  // own build has made in their place may be an object, or copies of a library.
  bool is_recorded = false;
  std::vector<std::filesystem::path> existing;

  // A word of its command as a path.
  std::filesystem::path resolve(const std::filesystem::path& word) const;
};

// From Ninja, or from CMake's Makefiles and compile_commands.json. It changes nothing. Throws an
// Error that says what the folder lacks.
std::vector<BuildStep> read_steps(const std::filesystem::path& build);

// The steps that compile a file, given by its path or the end of it, or the C file that was
// generated from it. Throws an Error with
// suggestions if there are none.
std::vector<const BuildStep*> steps_compiling(const std::vector<BuildStep>& steps,
                                              const std::string& file);

// The text of a generated file, with #line directives that lead to the source. Nothing if it was
// not generated from that.
std::optional<std::string> text_with_lines(const std::string& generated, const std::string& source);

}  // namespace pyext::rebuild
