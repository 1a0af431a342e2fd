#include "apps/setup/vscode.h"

#include <filesystem>
#include <nlohmann/json.hpp>

#include "apps/setup/debuggers.h"
#include "apps/setup/launch.h"
#include "apps/setup/vscode_extension.h"
#include "support/environment.h"
#include "support/error.h"
#include "support/new_file.h"
#include "support/subprocess.h"
#include "support/text.h"

namespace pyext {
namespace {

using Json = nlohmann::ordered_json;

constexpr std::string_view kSpace = " \t\r\n";

struct Scan {
  std::string plain;  // with spaces for the comments and trailing commas that VS Code allows
  size_t list = std::string::npos;  // the bracket that opens the configurations
};

size_t end_of_string(std::string_view text, size_t at) {
  for (++at; at < text.size() && text[at] != '"'; ++at) at += text[at] == '\\' ? 1U : 0U;
  return at;
}

Scan scan(std::string_view text) {
  Scan result{std::string(text)};
  std::string& plain = result.plain;
  std::string_view last_string;
  int depth = 0;
  for (size_t at = 0; at < text.size(); ++at) {
    const std::string_view rest = text.substr(at);
    if (rest.starts_with("//") || rest.starts_with("/*")) {
      const size_t end =
          rest[1] == '/' ? rest.find('\n') : std::min(rest.find("*/", 2), rest.size()) + 2;
      const size_t length = std::min(end, rest.size());
      plain.replace(at, length, length, ' ');
      at += length - 1;
    } else if (rest[0] == '"') {
      const size_t start = std::exchange(at, end_of_string(text, at));
      last_string = text.substr(start + 1, at - start - 1);
    } else if (rest[0] == '[' || rest[0] == '{') {
      if (++depth == 2 && rest[0] == '[' && last_string == "configurations") result.list = at;
    } else if ((rest[0] == ']' || rest[0] == '}') && at > 0) {
      --depth;
      const size_t before = plain.find_last_not_of(kSpace, at - 1);
      if (before != std::string::npos && plain[before] == ',') plain[before] = ' ';
    }
  }
  return result;
}

std::string active_python() {
  return resolve_command({find_program("python") ? "python" : "python3"})[0];
}

// For pyext's own extension. A "presentation" puts it first in VS Code's list, so F5 starts it
// wherever it stands in the file.
Json adapter_entry() {
  Json entry{{"name", "pyext: Python file"},
             {"type", "pyext"},
             {"request", "launch"},
             {"program", "${file}"},
             {"presentation", {{"order", 1}}}};
  // Without an active environment, the extension's choice is the better one.
  if (!environment("VIRTUAL_ENV").empty() || !environment("CONDA_PREFIX").empty())
    entry["python"] = active_python();
  return entry;
}

// For Microsoft's C/C++ extension.
Json cppdbg_entry(const std::string& share) {
  const auto gdb = find_program("gdb");
  if (!gdb) throw Error("there is no gdb on PATH, which VS Code is to run. Install it.");
  Json commands;
  for (const std::string& text :
       {load_line(DebuggerKind::kGdb, share), std::string("-enable-pretty-printing"),
        std::string("-enable-frame-filters")})
    commands.push_back({{"text", text}});
  return Json{{"name", "pyext: Python and C++"},
              {"type", "cppdbg"},
              {"request", "launch"},
              {"program", active_python()},
              {"args", {"${file}"}},
              {"cwd", "${workspaceFolder}"},
              {"MIMode", "gdb"},
              {"miDebuggerPath", *gdb},
              {"setupCommands", commands}};
}

// Returns what it did.
std::string add_entry(const Json& entry, std::string_view remark) {
  const std::string path = ".vscode/launch.json";
  const std::string name = entry["name"];
  std::error_code ignored;
  const std::string before =
      std::filesystem::exists(path, ignored) ? File::open(path).read_all(SIZE_MAX) : "";
  std::string after;
  try {
    after = with_launch_configuration(before, name,
                                      entry.dump(4, ' ', false, Json::error_handler_t::replace));
  } catch (const Error& error) {
    throw Error("{} is unchanged, as {}. Mend it, or move it away.", path, error.what());
  }
  if (after == before)
    return fmt::format("{} has \"{}\" already. Delete that to have it made anew.", path, name);
  std::filesystem::create_directory(".vscode", ignored);
  replace_file(path, after);
  return fmt::format("Added \"{}\" to {}. {}", name, path, remark);
}

}  // namespace

std::string with_launch_configuration(std::string_view before, std::string_view name,
                                      std::string_view configuration) {
  std::string text(trim(before).empty() ? "{\n    \"version\": \"0.2.0\"\n}\n" : before);
  const Scan scanned = scan(text);
  const Json parsed = Json::parse(scanned.plain, nullptr, false);
  if (!parsed.is_object() ||
      (parsed.contains("configurations") && scanned.list == std::string::npos))
    throw Error("it is not JSON with a list of configurations");
  const Json others = parsed.value("configurations", Json::array());
  for (const Json& each : others) {
    if (each.contains("name") && each["name"] == name) return text;
  }
  const std::string line_end = contains(text, "\r\n") ? "\r\n" : "\n";
  std::string added;
  for (const std::string_view line : split(configuration, '\n'))
    added += fmt::format("{}        {}", line_end, line);
  if (scanned.list != std::string::npos)
    return text.insert(scanned.list + 1, added + (others.empty() ? "" : ","));
  return text.insert(scanned.plain.find('{') + 1,
                     fmt::format("{0}    \"configurations\": [{1}{0}    ]{2}", line_end, added,
                                 parsed.empty() ? "" : ","));
}

void set_up_vscode(const std::string& share, const LinePrinter& print) {
  const bool installed = install_vscode_extension(share, print);
  if (installed) print(add_entry(adapter_entry(), "Open a Python file and press F5."));
  // Scripts expect this entry, as the first one. Only the extension can do without gdb.
  if (!installed || find_program("gdb"))
    print(add_entry(cppdbg_entry(share), "It needs the C/C++ extension."));
}

}  // namespace pyext
