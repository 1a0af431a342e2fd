#include "frontends/dap/launch_arguments.h"

#include <unistd.h>

#include <filesystem>

#include "apps/setup/launch.h"
#include "support/environment.h"
#include "support/file.h"
#include "support/shell.h"
#include "support/subprocess.h"
#include "support/text.h"

namespace pyext::dap {
namespace {

using Words = std::vector<std::string>;

// As in debugpy, it is a list, or one text that is split as a shell would.
Words words_in(const Json& arguments, const char* name) {
  if (!arguments.value(name, Json()).is_string())
    return optional_argument<Words>(arguments, name).value_or(Words());
  const std::vector<shell::Command> commands = shell::parse(argument<std::string>(arguments, name));
  if (commands.size() > 1)
    throw Error("\"{}\" has several shell commands. Give it as a list.", name);
  Words words;
  for (const shell::Word& word : commands.empty() ? shell::Command() : commands[0])
    words.push_back(word.value);
  return words;
}

void apply_variables(const Json& arguments, Environment& environment) {
  const auto changes = optional_argument<Json::object_t>(arguments, "env");
  for (const auto& [name, value] : changes.value_or(Json::object_t())) {
    if (name.empty() || contains(name, "=") || value.is_structured())
      throw Error(R"("env" must give a text, or null, for each variable. "{}" does not.)", name);
    if (value.is_null()) {
      environment.erase(name);
    } else {
      environment[name] = value.is_string() ? value.get<std::string>() : value.dump();
    }
  }
}

Words python_of(const Json& arguments) {
  const bool is_one_path = arguments.value("python", Json()).is_string();
  Words python = is_one_path ? Words{argument<std::string>(arguments, "python")}
                             : words_in(arguments, "python");
  if (python.empty() || python[0].empty()) python = {find_program("python") ? "python" : "python3"};
  python[0] = expand_home(python[0]);
  std::ranges::copy(words_in(arguments, "pythonArgs"), std::back_inserter(python));
  try {
    python = resolve_command(python);
  } catch (const Error& error) {
    throw Error("\"python\" is wrong: {}", error.what());
  }
  if (::access(python[0].c_str(), X_OK) != 0 || read_file(python[0], 4) != "\177ELF")
    throw Error("\"python\" is wrong: {} is no program that can be run.", python[0]);
  python[0] = std::filesystem::absolute(python[0]);
  return python;
}

}  // namespace

Job job_of(const Json& arguments, Environment environment) {
  const auto text = [&](const char* name) {
    return expand_home(optional_argument<std::string>(arguments, name).value_or(""));
  };
  Job job{.folder = text("cwd"), .script = text("program"), .module = text("module")};
  if (job.script.empty() == job.module.empty())
    throw Error(R"(give either "program", the path of a Python file, or "module".)");
  if (!job.folder.empty() && ::chdir(job.folder.c_str()) != 0)
    throw Error("\"cwd\" is wrong: {}: {}.", job.folder, errno_text(errno));
  job.folder = std::filesystem::current_path();
  if (!job.script.empty()) {
    if (::access(job.script.c_str(), R_OK) != 0)
      throw Error("\"program\" is wrong: {}: {}.", job.script, errno_text(errno));
    job.script = std::filesystem::absolute(job.script);
  }

  environment["PWD"] = job.folder;
  apply_variables(arguments, environment);
  for (const auto& [name, value] : environment)
    job.environment.push_back(fmt::format("{}={}", name, value));
  ::setenv("PATH", environment["PATH"].c_str(), 1);
  job.command = python_of(arguments);
  if (!job.module.empty()) job.command.emplace_back("-m");
  job.command.push_back(job.script + job.module);
  std::ranges::copy(words_in(arguments, "args"), std::back_inserter(job.command));
  for (const Words* words : {&job.command, &job.environment}) {
    if (std::ranges::any_of(*words, [](const auto& word) { return contains(word, {"\0", 1}); }))
      throw Error(R"("args" or "env" has a zero byte, which no program can be given.)");
  }
  return job;
}

}  // namespace pyext::dap
