#include "apps/rebuild/build_steps.h"

#include <algorithm>
#include <set>

#include "inspect/diagnose/source_kinds.h"
#include "inspect/report/json.h"
#include "inspect/symbols/debug_info.h"
#include "support/error.h"
#include "support/file.h"
#include "support/log.h"
#include "support/shell.h"
#include "support/spelling.h"
#include "support/subprocess.h"
#include "support/text.h"

namespace pyext::rebuild {
namespace {

namespace fs = std::filesystem;
using json::Json;

constexpr size_t kLargestList = size_t{1} << 30;

bool has_extension(const fs::path& path, std::string_view among) {
  return path.has_extension() && contains(among, " " + path.extension().string() + " ");
}

// What the last command that has one names with -o, unless one names `listed`; or else the archive
// that it makes.
std::string output_of(std::string_view line, std::string_view listed = {}) {
  std::string output;
  for (const shell::Command& command : shell::parse(line)) {
    for (size_t i = 1; i < command.size(); ++i) {
      if (command[i - 1].value == "-o" && command[i].value == listed) return command[i].value;
      if (command[i - 1].value == "-o") output = command[i].value;
      if (output.empty() && command[i].value.ends_with(".a") && i <= 2) output = command[i].value;
    }
  }
  return output;
}

void add_listed(std::string_view text, std::string_view origin, std::vector<BuildStep>& steps) {
  try {
    for (const Json& entry : Json::parse(text.substr(std::min(text.find('['), text.size())))) {
      BuildStep step{entry.at("directory").get<std::string>(), entry.value("command", "")};
      for (const Json& word : entry.value("arguments", Json::array())) {
        step.command += shell::quoted(word.get<std::string>()) + " ";
      }
      if (step.command.empty()) continue;
      // CMake's own "output" is relative to another folder than its command's.
      const std::string named = output_of(step.command, entry.value("output", ""));
      step.output = step.resolve(named.empty() ? entry.value("output", "") : named);
      const fs::path input = step.resolve(entry.at("file").get<std::string>());
      if (has_extension(input, " .c .cc .cpp .cxx .c++ .C .cu ") &&
          has_extension(step.output, " .o .obj "))
        step.source = input;
      steps.push_back(std::move(step));
    }
  } catch (const Json::exception& error) {
    log::failure("parse the list of commands", error);
    throw Error("{} is no list of commands. Configure the build again.", origin);
  }
}

std::string cache_value(const fs::path& build, std::string_view key) {
  const std::string cache = read_file(build / "CMakeCache.txt").value_or("");
  for (const std::string_view line : split(cache, '\n')) {
    if (line.starts_with(key) && line.substr(key.size()).starts_with(':'))
      return std::string(line.substr(line.find('=') + 1));
  }
  return "";
}

// Ninja expands @FILE, but not nvcc's form of it. CMake's own list has no response files.
void expand_options_files(const fs::path& build, std::vector<BuildStep>& steps) {
  std::vector<BuildStep> listed;
  for (BuildStep& step : steps) {
    if (step.source.empty() || !contains(step.command, "--options-file")) continue;
    if (listed.empty())
      add_listed(read_file(build / "compile_commands.json", kLargestList).value_or("[]"),
                 "compile_commands.json", listed);
    const auto same = std::ranges::find(listed, step.output, &BuildStep::output);
    if (same != listed.end()) step = *same;
  }
}

// The compdb tool reads no log, which another version of ninja would throw away.
std::vector<BuildStep> read_ninja(const fs::path& build) {
  std::string ninja = cache_value(build, "CMAKE_MAKE_PROGRAM");
  if (!file_id(ninja)) ninja = find_program("ninja").value_or("");
  if (ninja.empty())
    throw Error("{} is a Ninja build, and there is no ninja on PATH. Install it.", build.string());
  const ProgramResult listed =
      run_program({ninja, "-C", build, "-t", "compdb", "-x"}, std::chrono::minutes(10));
  if (!listed.succeeded)
    throw Error("ninja cannot read {}: {}", build.string(), shortened(trim(listed.output), 300));
  std::vector<BuildStep> steps;
  add_listed(listed.output, "what ninja printed", steps);
  if (steps.empty()) throw Error("{} lists no commands. That takes ninja 1.10 or newer.", ninja);
  expand_options_files(build, steps);
  return steps;
}

std::vector<BuildStep> read_makefiles(const fs::path& build) {
  const auto listed = read_file(build / "compile_commands.json", kLargestList);
  if (!listed) {
    throw Error(
        "{} has no compile_commands.json. Make it with: cmake -DCMAKE_EXPORT_COMPILE_COMMANDS=ON "
        "{}",
        build.string(), shell::quoted(build.string()));
  }
  std::vector<BuildStep> steps;
  add_listed(*listed, (build / "compile_commands.json").string(), steps);
  const std::string targets = read_file(build / "CMakeFiles/TargetDirectories.txt").value_or("");
  for (const fs::path target : split(targets, '\n')) {
    for (const char* name : {"dlink.txt", "link.txt"}) {
      auto command = read_file(target / name);
      if (!command) continue;
      BuildStep step{target.parent_path().parent_path(), std::move(*command)};
      step.output = step.resolve(output_of(step.command));
      steps.push_back(std::move(step));
    }
  }
  return steps;
}

[[noreturn]] void refuse_header(const std::vector<BuildStep>& steps, const std::string& file) {
  std::set<std::string> users;
  for (const BuildStep& step : steps) {
    const std::string text = step.source.empty() ? "" : read_file(step.source).value_or("");
    const std::string name(base_name(file));
    if (users.size() < 5 && (contains(text, name + "\"") || contains(text, name + ">")))
      users.insert(step.source);
  }
  throw Error("{} is a header, which is not compiled by itself. Give a file that includes it{}.",
              file, users.empty() ? "" : ", such as " + list_of({users.begin(), users.end()}));
}

std::vector<const BuildStep*> steps_compiling_generated(const std::vector<BuildStep>& steps,
                                                        const std::string& file) {
  if (!file_id(file)) throw Error("there is no {}. Give its whole path.", file);
  // A file that another includes has no generated file of its own name.
  const std::vector<std::string> names = diagnose::compiled_names(file);
  const auto is_namesake = [&](const BuildStep& step) {
    return std::ranges::count(names, step.source.filename().string()) > 0;
  };
  const bool has_namesake = std::ranges::any_of(steps, is_namesake);
  std::vector<const BuildStep*> found;
  for (const BuildStep& step : steps) {
    if (step.source.empty() || (has_namesake && !is_namesake(step)) ||
        !text_with_lines(step.source, fs::canonical(file)))
      continue;
    if (modified(file) > modified(step.source))
      throw Error("{} has changed since {} was generated. Build first.", file,
                  step.source.string());
    found.push_back(&step);
  }
  if (found.empty()) {
    throw Error("the build compiles no file whose comments say that it was generated from {}.",
                file);
  }
  return found;
}

}  // namespace

std::optional<std::string> text_with_lines(const std::string& generated,
                                           const std::string& source) {
  const builds::Translation* translation = diagnose::translation_of(source);
  const auto text = translation ? read_file(generated, kLargestList) : std::nullopt;
  return text ? translation->with_lines(*text, generated, source) : std::nullopt;
}

fs::path BuildStep::resolve(const fs::path& word) const {
  return (folder / word).lexically_normal();
}

std::vector<BuildStep> read_steps(const fs::path& build) {
  if (file_id(build / "build.ninja")) return read_ninja(build);
  if (file_id(build / "CMakeCache.txt")) return read_makefiles(build);
  throw Error(
      "{} has neither a build.ninja nor a CMakeCache.txt nor a setup.py. Give the build's top "
      "folder with -p.",
      build.string());
}

std::vector<const BuildStep*> steps_compiling(const std::vector<BuildStep>& steps,
                                              const std::string& file) {
  if (diagnose::translation_of(file)) return steps_compiling_generated(steps, file);
  if (diagnose::is_header_name(file)) refuse_header(steps, file);
  const auto id = file_id(file);
  std::vector<const BuildStep*> found;
  std::set<std::string> sources;
  Suggestions near(base_name(file));
  for (const BuildStep& step : steps) {
    if (step.source.empty()) continue;
    near.consider(step.source.filename().native(), step.source.native());
    if (id ? file_id(step.source) != id : !path_ends_with(step.source.native(), file)) continue;
    found.push_back(&step);
    sources.insert(step.source);
  }
  if (found.empty()) throw Error("the build does not compile {}.{}", file, near.question());
  if (!id && sources.size() > 1)
    throw Error("{} may be {}. Give more of its path.", file,
                list_of({sources.begin(), sources.end()}));
  return found;
}

}  // namespace pyext::rebuild
