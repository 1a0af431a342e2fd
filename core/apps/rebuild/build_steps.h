#pragma once

#include <filesystem>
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

  // A word of its command as a path.
  std::filesystem::path resolve(const std::filesystem::path& word) const;
};

// From Ninja, or from CMake's Makefiles and compile_commands.json. It changes nothing. Throws an
// Error that says what the folder lacks.
std::vector<BuildStep> read_steps(const std::filesystem::path& build);

// The steps that compile a file, given by its path or the end of it. Throws an Error with
// suggestions if there are none.
std::vector<const BuildStep*> steps_compiling(const std::vector<BuildStep>& steps,
                                              const std::string& file);

}  // namespace pyext::rebuild
