#include "inspect/symbols/dependencies.h"

#include <algorithm>
#include <set>

#include "inspect/symbols/loader.h"
#include "inspect/target/target_files.h"
#include "support/log.h"
#include "support/text.h"

namespace pyext {
namespace {

constexpr size_t kMostDependencies = 64;
constexpr size_t kMostSearchFolders = 64;

// The strings of the dynamic section's entries with this tag.
std::vector<std::string_view> dynamic_strings(const ElfFile& elf, int64_t tag) {
  std::vector<std::string_view> strings;
  const Elf64_Shdr* section = elf.section_of_type(SHT_DYNAMIC);
  if (!section || section->sh_link >= elf.sections().size()) return strings;
  const Bytes names = elf.content(elf.sections()[section->sh_link]);
  Cursor entries(elf.content(*section), "the dynamic section");
  while (entries.remaining() >= sizeof(Elf64_Dyn) && strings.size() < kMostDependencies) {
    const auto entry = entries.read<Elf64_Dyn>();
    if (entry.d_tag == DT_NULL) break;
    if (entry.d_tag == tag) strings.push_back(string_at(names, entry.d_un.d_val));
  }
  return strings;
}

std::string folder_of_library(std::string_view path) {
  return contains(path, "/") ? std::string(path.substr(0, path.rfind('/'))) : ".";
}

void add_folders(std::string_view list, const std::string& origin,
                 std::vector<std::string>& folders) {
  for (const std::string_view part : split(list, ':')) {
    std::string folder(part);
    for (const std::string_view variable : {"$ORIGIN", "${ORIGIN}"}) {
      if (folder.starts_with(variable)) folder.replace(0, variable.size(), origin);
    }
    if (!folder.empty() && folders.size() < kMostSearchFolders) folders.push_back(folder);
  }
}

std::set<std::string> loaded_sonames(Process& process) {
  std::set<std::string> names;
  for (Library& library : process.libraries().all()) {
    if (!library.is_loaded() || !library.binary()) continue;
    for (const std::string_view name : dynamic_strings(library.binary()->elf(), DT_SONAME))
      names.emplace(name);
  }
  return names;
}

std::optional<NeededFile> find_needed(Process& process, const std::string& name,
                                      const std::vector<std::string>& folders) {
  std::vector<std::string> paths{name};
  if (!contains(name, "/")) {
    paths.clear();
    for (const std::string& folder : folders) paths.push_back(fmt::format("{}/{}", folder, name));
  }
  for (const std::string& path : paths) {
    if (auto elf = open_library(process, path)) return NeededFile{path, std::move(*elf)};
  }
  return std::nullopt;
}

}  // namespace

std::vector<Library*> libraries_exporting(Process& process, std::string_view symbol) {
  std::vector<Library*> found;
  for (Library& library : process.libraries().all()) {
    if (library.is_loaded() && library.find_exported(symbol)) found.push_back(&library);
  }
  return found;
}

std::optional<ElfFile> open_library(Process& process, const std::string& path) try {
  auto file = process.target().files().open(path);
  return file ? std::optional(ElfFile(std::move(*file))) : std::nullopt;
} catch (const Error& error) {
  log::failure("open a library", error);
  return std::nullopt;
}

std::vector<std::string> search_folders(Process& process, const ElfFile& library,
                                        const std::string& path) {
  const std::string origin = folder_of_library(path);
  std::vector<std::string> folders;
  const auto run_paths = dynamic_strings(library, DT_RUNPATH);
  if (run_paths.empty()) {
    for (const std::string_view list : dynamic_strings(library, DT_RPATH))
      add_folders(list, origin, folders);
  }
  add_folders(read_environment(process)["LD_LIBRARY_PATH"], origin, folders);
  for (const std::string_view list : run_paths) add_folders(list, origin, folders);
  folders.emplace_back("/usr/local/lib");
  if (const Library* libc = process.libraries().named("libc.so"))
    folders.push_back(folder_of_library(libc->path()));
  return folders;
}

std::vector<NeededFile> unloaded_dependencies(Process& process, const std::string& path) {
  std::vector<NeededFile> files;
  auto root = open_library(process, path);
  if (!root) return files;
  files.push_back({path, std::move(*root)});
  std::set<std::string> seen = loaded_sonames(process);
  for (size_t i = 0; i < files.size() && files.size() < kMostDependencies; ++i) {
    const auto folders = search_folders(process, files[i].elf, files[i].path);
    for (const std::string_view needed : dynamic_strings(files[i].elf, DT_NEEDED)) {
      const std::string name(needed);
      if (!seen.insert(name).second) continue;
      if (auto file = find_needed(process, name, folders)) files.push_back(std::move(*file));
    }
  }
  files.erase(files.begin());
  return files;
}

}  // namespace pyext
