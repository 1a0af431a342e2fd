#include "apps/setup/launch.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <span>
#include <utility>

#include "apps/setup/lldb_attach.h"
#include "support/error.h"
#include "support/file.h"
#include "support/folders.h"
#include "support/shell.h"
#include "support/subprocess.h"
#include "support/text.h"
#include "support/utf8.h"

namespace pyext {
namespace {

using Words = std::vector<std::string>;

// To look for a JIT or a sanitizer, lldb indexes the symbols of every library. Before release 21
// the last command fails, which would end the script if lldb itself ran it.
constexpr std::array kQuickLldb{
    "settings set symbols.load-on-demand true",
    "settings set symbols.enable-external-lookup false",
    "settings set plugin.jit-loader.gdb.enable off",
    "script _=pyext_lldb.control.execute(lldb.debugger, 'plugin disable instrumentation-runtime')",
};

std::string path_of(const std::string& program) {
  const auto path = contains(program, "/") ? program : find_program(program);
  if (!path && program.ends_with(".py"))
    throw Error("{0} is no program. Give its Python too: -- python {0}", program);
  if (!path || !file_id(*path))
    throw Error("there is no program {}. Give its path, or activate its environment.", program);
  return *path;
}

// The shim's own python knows which installation it stands for.
std::string behind_shim(const std::string& shim) {
  const std::string_view name = base_name(shim);
  const std::string python =
      name.starts_with("python") ? shim : std::string(directory_name(shim)) + "/python3";
  const ProgramResult result =
      run_program({python, "-c", "import sys; print('', sys.executable, '', sep='\\0')"},
                  std::chrono::seconds(60));
  const auto answer = split(result.output, '\0');
  if (!result.succeeded || answer.size() != 3)
    throw Error("the shim {} leads to no Python: {}", shim, shortened(trim(result.output), 300));
  return python == shim ? std::string(answer[1])
                        : fmt::format("{}/{}", directory_name(answer[1]), name);
}

// Nothing for a program that is no script.
std::optional<Words> interpreter_of(const std::string& path) {
  const std::string head = read_file(path, 4096).value_or("");
  if (!head.starts_with("#!")) return std::nullopt;
  const auto lines = split(std::string_view(head).substr(2), '\n');
  // pip writes this if the interpreter's path is long or has a space.
  constexpr std::string_view kRestart = "'''exec' ";
  if (lines.size() > 1 && lines[1].starts_with(kRestart)) {
    const auto commands = shell::parse(lines[1].substr(kRestart.size()));
    if (!commands.empty() && !contains(commands[0][0].value, "$"))
      return Words{commands[0][0].value};
  }
  Words words;
  for (std::string_view rest = trim(lines[0]); !rest.empty();) words.emplace_back(take_word(rest));
  if (words.size() > 1 && base_name(words[0]) == "env")
    words.erase(words.begin(), words.begin() + (words[1] == "-S" ? 2 : 1));
  if (words.empty()) throw Error("the first line of {} names no interpreter.", path);
  return words;
}

std::string debugger_path(DebuggerKind kind) {
  const std::string name = usual_debuggers().at(static_cast<size_t>(kind)).name;
  // A wrapper may have any name, but a name of the other family shows that it is meant for that
  // one.
  const auto chosen = chosen_debugger();
  if (chosen && !contains(base_name(chosen->path), kind == DebuggerKind::kLldb ? "gdb" : "lldb"))
    return chosen->path;
  for (const DebuggerProgram& debugger : find_debuggers()) {
    if (debugger.kind == kind) return debugger.path;
  }
  throw Error("there is no {} on PATH. Install it, or give its path in PYEXT_DEBUGGER.", name);
}

// lldb reads the program's arguments as part of a command. It evaluates what stands between
// backticks, and release 16 drops an empty one.
bool is_mangled_by_lldb(const std::string& argument) {
  return argument.empty() || contains(argument, "`");
}

std::string lldb_line_for_arguments(const Words& arguments) {
  std::string list;
  for (const std::string& argument : arguments) {
    if (!is_valid_utf8(argument)) {
      throw Error(
          "lldb cannot pass on an argument that is not UTF-8 together with one that is empty or "
          "has a backtick. Use `pyext gdb`.");
    }
    list += "b'";
    for (const char c : argument) list += fmt::format("\\x{:02x}", static_cast<uint8_t>(c));
    list += "',";
  }
  return fmt::format(
      "script _=lldb.debugger.GetSelectedTarget(); _info=_.GetLaunchInfo(); "
      "_info.SetArguments([each.decode() for each in [{}]], False); _.SetLaunchInfo(_info)",
      list);
}

// For lldb's own arguments, if they attach it to a pid. They are to come before the user's
// commands.
Words lldb_words_for_attach(std::span<const std::string> arguments) {
  const auto option = std::ranges::find_if(arguments, [](const std::string& word) {
    return word == "-p" || word == "--attach-pid" || word == "-attach-pid";
  });
  const auto pid = arguments.end() - option > 1 ? parse_unsigned(option[1]) : std::nullopt;
  if (!pid || !std::in_range<int>(*pid)) return {};
  const LldbSearches needed = needed_lldb_searches(static_cast<int>(*pid));
  std::vector<std::string_view> skipped;
  if (!needed.for_jit) skipped.emplace_back("'jit'");
  if (!needed.for_sanitizers) skipped.emplace_back("'runtimes'");
  if (skipped.empty()) return {};
  return {"-O", fmt::format("script pyext_lldb.before_attach({})", fmt::join(skipped, ", ")), "-o",
          "script pyext_lldb.after_attach()"};
}

// Whether these are Python's own options, and then a script or a module.
bool leads_to_script(std::span<const std::string> words) {
  for (size_t i = 0; i < words.size(); ++i) {
    const std::string& word = words[i];
    if (!word.starts_with('-')) return word.ends_with(".py");
    // These flags take no value, and one of the others may end the word. -x is the debugger's.
    const size_t other = word.find_first_not_of("bBdEiIOPqsSuv", 1);
    if (other == std::string::npos) continue;
    if (word[other] != 'X' && word[other] != 'W') return word[other] == 'm';
    if (other + 1 == word.size()) ++i;
  }
  return false;
}

// At "--", or at a Python with a script or module, which a debugger would take for a core file and
// for its own options.
Words::const_iterator start_of_command(const Words& arguments) {
  for (auto word = arguments.begin(); word != arguments.end(); ++word) {
    if (*word == "--" || *word == "--args" || *word == "-args") return word;
    if (!base_name(*word).starts_with("python") || contains(*word, " ")) continue;
    if (leads_to_script({word + 1, arguments.end()})) return word;
  }
  return arguments.end();
}

}  // namespace

Words resolve_command(Words command) {
  constexpr int kMostSteps = 8;
  for (int step = 0; step < kMostSteps; ++step) {
    command[0] = path_of(command[0]);
    const auto interpreter = interpreter_of(command[0]);
    if (!interpreter) return command;
    if (directory_name(command[0]).ends_with("/shims")) {
      command[0] = behind_shim(command[0]);
    } else {
      command.insert(command.begin(), interpreter->begin(), interpreter->end());
    }
  }
  throw Error("{} is a script whose interpreters lead to no program.", command[0]);
}

Words debugger_command(DebuggerKind kind, const Words& arguments) {
  const bool lldb = kind == DebuggerKind::kLldb;
  const char* early = lldb ? "-O" : "-iex";
  Words line{debugger_path(kind), early, load_line(kind, share_folder()), early,
             "pyext symbols --lazy"};
  const auto marker = start_of_command(arguments);
  const std::span own(arguments.begin(), marker);
  if (std::ranges::count(own, "--quick") > 0) {
    if (lldb) {
      for (const char* command : kQuickLldb) line.insert(line.end(), {early, command});
    } else {
      line.emplace_back("--readnever");
    }
  }
  if (lldb) std::ranges::copy(lldb_words_for_attach(own), std::back_inserter(line));
  std::ranges::remove_copy(own, std::back_inserter(line), "--quick");
  if (marker == arguments.end()) return line;
  const auto program = marker->starts_with('-') ? marker + 1 : marker;
  if (program == arguments.end())
    throw Error("nothing follows {}. Give the program, as in `-- python train.py`.", *marker);
  Words command = resolve_command({program, arguments.end()});
  if (lldb && std::any_of(command.begin() + 1, command.end(), is_mangled_by_lldb)) {
    line.insert(line.begin() + 1,
                {"-o", lldb_line_for_arguments({command.begin() + 1, command.end()})});
    command.resize(1);
  }
  line.emplace_back(lldb ? "--" : "--args");
  std::ranges::copy(command, std::back_inserter(line));
  return line;
}

}  // namespace pyext
