#include "apps/setup/vscode_extension.h"

#include <array>
#include <filesystem>

#include "support/environment.h"
#include "support/error.h"
#include "support/folders.h"
#include "support/new_file.h"
#include "support/subprocess.h"
#include "support/text.h"

namespace pyext {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kExtensionId = "pyext.pyext-debug";
constexpr std::array kEditorNames{"code", "code-insiders", "codium", "cursor", "code-server"};

// What an editor unpacks in the home folder of an SSH host or a container.
struct RemoteServer {
  const char* folder;
  const char* program;
};
constexpr std::array kRemoteServers{
    RemoteServer{".vscode-server", "code-server"},
    RemoteServer{".vscode-server-insiders", "code-server-insiders"},
    RemoteServer{".vscodium-server", "codium-server"},
    RemoteServer{".cursor-server", "cursor-server"},
};

// The releases of a server lie side by side, and share one folder of extensions.
std::optional<std::string> newest_release(const fs::path& folder, const char* program) {
  std::optional<std::string> newest;
  auto newest_time = fs::file_time_type::min();
  for (const char* releases : {"cli/servers", "bin", "bin/linux-x64", "bin/linux-arm64"}) {
    std::error_code failure;
    for (fs::directory_iterator entry(folder / releases, failure), end; !failure && entry != end;
         entry.increment(failure)) {
      for (const char* programs : {"server/bin", "bin"}) {
        const fs::path path = entry->path() / programs / program;
        std::error_code missing;
        const auto time = fs::last_write_time(path, missing);
        if (missing || time <= newest_time) continue;
        newest = path;
        newest_time = time;
      }
    }
  }
  return newest;
}

std::vector<std::string> find_editors() {
  std::vector<std::string> editors;
  for (const char* name : kEditorNames) {
    if (const auto path = find_program(name)) editors.push_back(*path);
  }
  const fs::path home = environment("HOME");
  if (home.empty()) return editors;
  for (const auto& [folder, program] : kRemoteServers) {
    if (const auto path = newest_release(home / folder, program)) editors.push_back(*path);
  }
  return editors;
}

// Throws an Error with what the editor printed.
void install_in(const std::string& editor, const std::string& vsix) {
  constexpr std::chrono::seconds kPatience(120);
  const ProgramResult result =
      run_program({editor, "--install-extension", vsix, "--force"}, kPatience);
  // Outside its own terminal, a remote editor's `code` does nothing and still succeeds.
  if (result.succeeded &&
      contains(run_program({editor, "--list-extensions"}, kPatience).output, kExtensionId))
    return;
  throw Error("{}", trim(result.output).empty() ? "it printed nothing" : trim(result.output));
}

// An editor seldom has the PATH of the shell in which pyext's environment is active.
// vscode/src/programs.js reads this file.
void note_program_path(const fs::path& share) {
  if (environment("HOME").empty()) return;
  std::error_code ignored;
  fs::create_directories(data_folder(), ignored);
  replace_file(data_folder() + "/program-path",
               (share.parent_path().parent_path() / "bin/pyext").string() + "\n");
}

}  // namespace

bool install_vscode_extension(const std::string& share, const LinePrinter& print) {
  try {
    note_program_path(share);
  } catch (const Error& error) {
    print(fmt::format("{}. If the extension does not find pyext, set pyext.path.", error.what()));
  }
  const std::string vsix = share + "/pyext.vsix";
  bool installed = false;
  for (const std::string& editor : find_editors()) {
    try {
      install_in(editor, vsix);
      print(fmt::format("Installed the extension with {}.", editor));
      installed = true;
    } catch (const Error& error) {
      print(fmt::format("{} did not install the extension:", editor));
      for (const std::string_view line : split(error.what(), '\n'))
        print(fmt::format("    {}", line));
    }
  }
  if (!installed) {
    print("pyext's extension is not installed. Run this command again in VS Code's terminal, or");
    print(fmt::format("choose \"Extensions: Install from VSIX...\" there and give it {}", vsix));
  }
  return installed;
}

}  // namespace pyext
