#include "control/child_programs.h"

#include <algorithm>

#include "inspect/cpython/objects.h"
#include "inspect/cpython/variables.h"
#include "inspect/symbols/loader.h"
#include "inspect/target/target_files.h"
#include "support/log.h"
#include "support/text.h"

namespace pyext::control {
namespace {

constexpr size_t kMostArguments = 32;
constexpr size_t kLongestArgument = 4096;
constexpr size_t kLongestScript = size_t{1} << 16;

// python, python3 or python3.14t, but not python3-config.
bool is_name_of_python(std::string_view name) {
  constexpr std::string_view kStem = "python";
  return name.starts_with(kStem) &&
         name.find_first_not_of("0123456789.dmt", kStem.size()) == std::string_view::npos;
}

// As a shell would see them, roughly.
std::vector<std::string> shell_words(std::string text) {
  std::ranges::replace_if(
      text, [](char c) { return contains("\t\n;&|()'\"`", std::string_view(&c, 1)); }, ' ');
  std::vector<std::string> words;
  for (const std::string_view word : split(text, ' ')) {
    if (!word.empty() && !word.starts_with('-')) words.emplace_back(word);
  }
  return words;
}

class ProgramFinder {
 public:
  explicit ProgramFinder(Process& process) : process_(process) {}

  std::optional<File> open(const std::string& name) {
    TargetFiles& files = process_.target().files();
    if (contains(name, "/")) return files.open(name);
    if (!path_) path_ = read_environment(process_)["PATH"];
    for (const std::string_view folder : split(*path_, ':')) {
      if (auto file = files.open(fmt::format("{}/{}", folder, name))) return file;
    }
    return std::nullopt;
  }

  // A compiler is given folders such as /usr/include/python3.12, which are no regular files.
  bool is_python(const std::string& word) {
    return is_name_of_python(base_name(word)) && (!contains(word, "/") || open(word));
  }

  bool is_script_for_python(const std::string& name) {
    const auto file = open(name);
    std::array<std::byte, 2> start{};
    if (!file || file->read(0, start) != start.size() || text_of(start) != "#!") return false;
    return std::ranges::any_of(shell_words(file->read_all(kLongestScript)),
                               [](const auto& word) { return is_name_of_python(base_name(word)); });
  }

 private:
  Process& process_;
  std::optional<std::string> path_;
};

std::string read_argument(const cpython::Python& python, cpython::Object object) {
  return cpython::type_name_of(python, object) == "bytes"
             ? cpython::read_bytes(python, object, kLongestArgument)
             : cpython::read_str(python, object, kLongestArgument);
}

std::optional<ChildCommand> read_subprocess_frame(const Frame& frame, Stop& stop) {
  cpython::Types& types = stop.values().types();
  const auto program = cpython::find_variable(types, stop.python_frame(frame), "executable");
  const auto arguments = cpython::find_variable(types, stop.python_frame(frame), "args");
  if (!program || !arguments) return std::nullopt;
  ChildCommand command{read_argument(types.python(), program->value), {}};
  for (const cpython::Object each :
       cpython::sequence_items(types.python(), arguments->value, kMostArguments))
    command.arguments.push_back(read_argument(types.python(), each));
  return command;
}

}  // namespace

ChildCommand read_child_command(Memory& memory, Address path, Address argv) {
  ChildCommand command{memory.read_string(path, kLongestArgument), {}};
  for (size_t i = 0; argv && i < kMostArguments; ++i) {
    const auto argument = memory.read<Address>(argv + i * kWord);
    if (!argument) break;
    command.arguments.push_back(memory.read_string(argument, kLongestArgument));
  }
  return command;
}

std::optional<ChildCommand> command_of_subprocess(Host& host) {
  Stop& stop = host.stop();
  if (!stop.installation().python) return std::nullopt;
  const ProcessStacks stacks = stop.read_stacks({host.selected_thread(), Detail::kNames, false});
  if (stacks.threads.empty()) return std::nullopt;
  const std::vector<Frame>& frames = stacks.threads[0].frames;
  const auto frame = std::ranges::find_if(frames, is_python);
  if (frame == frames.end() || base_name(frame->site->file) != "subprocess.py" ||
      !frame->site->function.ends_with("_execute_child"))
    return std::nullopt;
  try {
    return read_subprocess_frame(*frame, stop);
  } catch (const Error& error) {
    log::failure("read the command of a subprocess", error);  // An argument may be a Path.
    return std::nullopt;
  }
}

bool may_run_python(const ChildCommand& command, Process& process) {
  ProgramFinder finder(process);
  if (is_name_of_python(base_name(command.program)) || finder.is_script_for_python(command.program))
    return true;
  for (size_t i = 1; i < command.arguments.size(); ++i) {
    const std::vector<std::string> words = shell_words(command.arguments[i]);
    for (const std::string& word : words) {
      const bool may_be_script =
          word.ends_with(".sh") || (words.size() > 1 && &word == words.data());
      if (finder.is_python(word)) return true;
      if (may_be_script && (finder.is_script_for_python(word) ||
                            (!contains(word, "/") && finder.is_script_for_python("./" + word))))
        return true;
    }
  }
  return false;
}

}  // namespace pyext::control
