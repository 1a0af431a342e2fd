#pragma once

#include <map>
#include <string>
#include <vector>

#include "apps/rebuild/build_steps.h"

namespace pyext::rebuild {

enum class Mode : uint8_t { kFull, kLineInfo };
using Sources = std::map<std::string, Mode>;  // by their paths

// A step of the build, changed to read and write in pyext's own folder.
struct Job {
  std::string command;
  std::filesystem::path folder;
  std::filesystem::path original;  // what the build's own step writes
  std::filesystem::path output;    // beside an object, OUTPUT.d lists what it was made from
  std::filesystem::path source;    // empty unless it compiles one
  bool is_product = false;         // a library or program, which is to take the original's place
  Sources holds;                   // empty for a part of a recorded link that needs no debug info
  // For a generated source: the copy with #line directives, which is compiled in its place.
  std::filesystem::path source_with_lines;
  bool is_recorded = false;  // as in BuildStep
  std::vector<std::filesystem::path> existing;
};

// The jobs that compile these sources with debug info, and link what holds them, in order. They
// write only below `work`. Throws an Error if a source ends up in no library or program.
std::vector<Job> plan_jobs(const std::vector<BuildStep>& steps, const Sources& sources,
                           const std::filesystem::path& work);

}  // namespace pyext::rebuild
