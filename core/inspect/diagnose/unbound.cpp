#include "inspect/diagnose/unbound.h"

#include <algorithm>
#include <filesystem>

#include "inspect/diagnose/compiled_files.h"
#include "inspect/diagnose/misspelt.h"
#include "inspect/target/target_files.h"
#include "inspect/values/knowledge.h"
#include "support/interrupt.h"
#include "support/log.h"
#include "support/nearby.h"
#include "support/shell.h"
#include "support/spelling.h"
#include "support/text.h"

namespace pyext::diagnose {
namespace {

namespace fs = std::filesystem;

constexpr size_t kMostOtherLibraries = 200;
constexpr size_t kMostSourcesRead = 5000;
constexpr size_t kLargestSource = size_t{1} << 26;

bool is_source_name(std::string_view name) {
  const std::string extension = fs::path(name).extension();
  return extension.size() > 1 &&
         contains(" .c .cc .cpp .cxx .cu .h .hpp .cuh ", " " + extension + " ");
}

bool has_compiled(const Binary& binary, std::string_view source) {
  return std::ranges::count(compiled_files(binary), base_name(source)) > 0;
}

std::vector<SourceFile> lines_in(Binary& binary, const std::string& file) {
  DebugInfo* dwarf = binary.dwarf_file() ? binary.debug_info() : nullptr;
  return dwarf ? dwarf->files_named(file) : std::vector<SourceFile>();
}

bool holds(Binary& binary, const Location& location) {
  if (!location.function.empty()) return !symbols_at(binary, location).empty();
  return has_compiled(binary, location.file) || !lines_in(binary, location.file).empty();
}

std::optional<DeviceCode> device_code_of(const Binary& binary, std::string_view source) {
  for (const Knowledge* pack : pack_knowledge()) {
    if (auto code = pack->device_code ? pack->device_code(binary, source) : std::nullopt)
      return code;
  }
  return std::nullopt;
}

std::string shown(const std::string& path) {
  std::error_code ignored;
  const std::string relative = fs::proximate(path, ignored);
  return shell::quoted(relative.empty() || relative.starts_with("..") ? path : relative);
}

}  // namespace

BindingExplainer::BindingExplainer(BinaryCache& cache, std::vector<LoadedFile> loaded,
                                   TargetFiles* files)
    : cache_(cache), files_(files) {
  for (LoadedFile& file : loaded) {
    auto binary = cache.try_open(file.path);
    if (binary && std::ranges::count(loaded_, binary, &Candidate::binary) == 0) {
      loaded_.push_back({std::move(file.path), std::move(binary), file.replaced});
    }
  }
}

void BindingExplainer::look_around(const Location& location) {
  std::vector<std::string> folders{project_folder(".")};
  for (const Knowledge* pack : pack_knowledge()) {
    if (pack->build_folders) std::ranges::move(pack->build_folders(), std::back_inserter(folders));
  }
  if (location.file.starts_with('/'))
    folders.push_back(project_folder(std::string(directory_name(location.file))));
  if (std::exchange(folders_, folders) == folders) return;
  others_.clear();
  sources_.clear();
  builds_.clear();
  const auto is_build = [](std::string_view name) {
    return name == "build.ninja" || name == "CMakeCache.txt";
  };
  const auto wanted = [&](std::string_view name) {
    return is_library_name(name) || is_source_name(name) || is_build(name);
  };
  for (std::string& path : find_files(folders, wanted)) {
    if (is_build(base_name(path))) {
      builds_.emplace(directory_name(path));
    } else if (is_source_name(path)) {
      sources_.push_back(std::move(path));
    } else if (auto binary = others_.size() < kMostOtherLibraries ? cache_.try_open(path) : nullptr;
               binary && std::ranges::count(loaded_, binary, &Candidate::binary) == 0) {
      others_.push_back({std::move(path), std::move(binary)});
    }
  }
}

std::string BindingExplainer::source_named(const std::string& ending) const {
  const auto found = std::ranges::find_if(
      sources_, [&](const std::string& path) { return path_ends_with(path, ending); });
  return found == sources_.end() ? ending : *found;
}

std::string BindingExplainer::rebuild_command(const std::string& source,
                                              const std::string& library) const {
  std::string build = enclosing_build(std::string(directory_name(library)));
  for (const Candidate& other : others_) {
    if (build.empty() && base_name(other.path) == base_name(library))
      build = enclosing_build(std::string(directory_name(other.path)));
  }
  if (build.empty() && builds_.size() == 1) build = *builds_.begin();
  build = build.empty() ? "BUILD_DIR" : shown(build);
  return fmt::format("pyext debuginfo {} -p {}", shown(source_named(source)), build);
}

std::optional<Reason> BindingExplainer::explain(const Location& location) {
  if (!location.is_known()) return std::nullopt;
  look_around(location);
  for (const Candidate& library : loaded_) {
    check_interrupt_now();
    if (!may_hold(*library.binary, location) && !has_compiled(*library.binary, location.file))
      continue;
    if (auto reason =
            holds(*library.binary, location) ? check_newer_copy(library, location) : std::nullopt)
      return reason;
  }
  return location.function.empty() ? explain_line(location) : explain_function(location);
}

std::optional<Reason> BindingExplainer::check_newer_copy(const Candidate& library,
                                                         const Location& location) {
  if (library.replaced) {
    return Reason{fmt::format("{} was rebuilt after the program had loaded it.", library.path),
                  "Run the program again."};
  }
  for (const Candidate& other : others_) {
    if (base_name(other.path) != base_name(library.path) || !holds(*other.binary, location) ||
        !library.binary->resembles(*other.binary))
      continue;
    const bool better = !location.file.empty() &&
                        lines_in(*library.binary, location.file).empty() &&
                        !lines_in(*other.binary, location.file).empty();
    const bool newer =
        modified(other.path) > modified(library.path) &&
        !std::ranges::equal(other.binary->elf().bytes(), library.binary->elf().bytes());
    if (!better && !newer && !library.binary->is_stripped()) continue;
    const std::string id = library.binary->elf().build_id();
    const bool same_build = !id.empty() && id == other.binary->elf().build_id();
    if (same_build && !library.binary->is_stripped() && !better) continue;
    return Reason{fmt::format("The program loaded {}, which is {} than the one that was built, {}.",
                              library.path, same_build ? "a stripped copy, other" : "another copy",
                              other.path),
                  fmt::format("cp {} {}", shown(other.path), shown(library.path))};
  }
  return std::nullopt;
}

std::optional<Reason> BindingExplainer::check_elsewhere(const Location& location) {
  for (const Candidate& library : loaded_) {
    if (holds(*library.binary, location)) continue;
    if (auto reason = library.replaced ? std::nullopt : check_newer_copy(library, location))
      return reason;
  }
  for (const Candidate& other : others_) {
    if (!holds(*other.binary, location)) continue;
    return Reason{fmt::format("It is in {}, which {}.", other.path,
                              files_ ? "is not loaded yet" : "the program never loaded"),
                  fmt::format("See that the program imports it, and not in a child process. To "
                              "stop when it does: break-on-load {}",
                              shell::quoted(base_name(other.path)))};
  }
  return std::nullopt;
}

// A stripped library does not say what it was made from. One of the same project is likely.
std::optional<Reason> BindingExplainer::check_stripped(const std::string& source) {
  const std::string path = source_named(source);
  for (const Candidate& library : loaded_) {
    if (!library.binary->is_stripped()) continue;
    const Elf64_Shdr* strings = library.binary->elf().section(".rodata");
    const bool names_it = strings && contains(text_of(library.binary->elf().content(*strings)),
                                              fmt::format("/{}", base_name(source)));
    const bool beside_it =
        modified(path) != 0 &&
        library.path.starts_with(project_folder(std::string(directory_name(path))) + "/") &&
        !contains(library.path, "-packages/") && !contains(library.path, "/lib-dynload/");
    if (!names_it && !beside_it) continue;
    return Reason{
        fmt::format(
            "{} is stripped, so it has no lines and no local functions. It probably holds {}.",
            library.path, base_name(source)),
        rebuild_command(source, library.path)};
  }
  return std::nullopt;
}

std::optional<Reason> BindingExplainer::check_lines(const Candidate& library,
                                                    const SourceFile& file,
                                                    const Location& location) {
  const std::string_view name = base_name(file.path);
  if (modified(file.path) > modified(library.path)) {
    return Reason{
        fmt::format("{} is newer than {}, so its lines may have moved.", file.path, library.path),
        "Build it again."};
  }
  if (file.lines.contains(location.line)) return std::nullopt;
  const auto device = device_code_of(*library.binary, name);
  if (device && !device->has_lines) {
    return Reason{
        fmt::format("Line {} has no host code, and the device code in {} was built without {}.",
                    location.line, library.path, device->flag),
        rebuild_command(file.path, library.path)};
  }
  if (device) {
    return Reason{fmt::format("Line {} has no host code. The device code has {}, but only {} "
                              "binds in it, once its kernel is loaded on a GPU.",
                              location.line, device->flag, device->debugger),
                  fmt::format("pyext {} -- python ARG…", device->debugger)};
  }
  const auto next = file.lines.upper_bound(location.line);
  const std::string nearest = next != file.lines.end()
                                  ? fmt::format("The next line with code is {}.", *next)
                                  : fmt::format("The last line with code is {}.",
                                                file.lines.empty() ? 0 : *file.lines.rbegin());
  // The library names this file. After an exit, the library's owner stands in for the process.
  const auto opened =
      files_ ? files_->open(file.path)
             : files_by_search({}, {std::nullopt, owner_of(library.path)})->open(file.path);
  const auto source = opened ? std::optional(opened->read_all(kLargestSource)) : std::nullopt;
  const auto lines = split(source ? std::string_view(*source) : "", '\n');
  const auto index = static_cast<size_t>(location.line - 1);
  const bool blank = source && (index >= lines.size() || trim(lines[index]).empty() ||
                                trim(lines[index]).starts_with("//"));
  if (blank || !file.optimised) {
    return Reason{fmt::format("Line {} of {} has no code in {}. {}", location.line, name,
                              library.path, nearest),
                  "Choose a line with code."};
  }
  return Reason{fmt::format("Line {} of {} was optimised away or inlined in {}. {}", location.line,
                            name, library.path, nearest),
                rebuild_command(file.path, library.path)};
}

std::optional<Reason> BindingExplainer::explain_line(const Location& location) {
  std::optional<Reason> first;
  for (const Candidate& library : loaded_) {
    for (const SourceFile& file : lines_in(*library.binary, location.file)) {
      auto reason = check_lines(library, file, location);
      if (!reason) return std::nullopt;
      if (!first) first = std::move(reason);
    }
  }
  if (first) return first;
  for (const Candidate& library : loaded_) {
    if (!has_compiled(*library.binary, location.file)) continue;
    const auto elsewhere = lines_in(*library.binary, std::string(base_name(location.file)));
    if (!elsewhere.empty()) {
      return Reason{fmt::format("{} was built from {}, and not from that folder.", library.path,
                                elsewhere[0].path),
                    fmt::format("Use {}:{}.", base_name(location.file), location.line)};
    }
    const auto device = device_code_of(*library.binary, location.file);
    const std::string also = device && !device->has_lines
                                 ? fmt::format(", and its device code without {}", device->flag)
                                 : "";
    return Reason{fmt::format("{} holds {}, but it was built without -g{}.", library.path,
                              base_name(location.file), also),
                  rebuild_command(location.file, library.path)};
  }
  if (auto reason = check_elsewhere(location)) return reason;
  if (auto reason = check_stripped(location.file)) return reason;
  if (modified(source_named(location.file)) != 0) {
    return Reason{
        fmt::format("No library that was loaded has lines of {}.", source_named(location.file)),
        "Build it. If it is a header, give a file that includes it to: " +
            rebuild_command("FILE", "")};
  }
  Suggestions near(base_name(location.file));
  for (const Candidate& library : loaded_) {
    for (const std::string& name : compiled_files(*library.binary)) near.consider(name);
  }
  for (const std::string& path : sources_) near.consider(base_name(path));
  return Reason{
      fmt::format("No library that was loaded has a file of that name.{}", near.question()),
      "Check the name."};
}

std::optional<Reason> BindingExplainer::explain_function(const Location& location) {
  for (const Candidate& library : loaded_) {
    if (!symbols_at(*library.binary, location).empty()) return std::nullopt;
  }
  if (auto reason = check_elsewhere(location)) return reason;
  const Location in_any_scope{.function = std::string(location.identifier())};
  const bool wrong_scope = std::ranges::any_of(
      loaded_, [&](const Candidate& library) { return holds(*library.binary, in_any_scope); });
  for (const std::string& source :
       std::span(sources_).first(wrong_scope ? 0 : std::min(sources_.size(), kMostSourcesRead))) {
    check_interrupt();
    if (!defines_function(read_file(source, size_t{1} << 22).value_or(""), location.identifier()))
      continue;
    for (const Candidate& library : loaded_) {
      if (!has_compiled(*library.binary, source)) continue;
      if (modified(source) > modified(library.path)) {
        return Reason{fmt::format("It is in {}, which is newer than {}.", source, library.path),
                      "Build it again."};
      }
      return Reason{
          fmt::format(
              "It is in {}, but has no code of its own in {}: it was inlined or optimised away.",
              source, library.path),
          rebuild_command(source, library.path)};
    }
    if (auto reason = check_stripped(source)) return reason;
  }
  Suggestions near(location.identifier());
  for (const Candidate& library : loaded_) suggest_functions(*library.binary, near);
  return Reason{
      fmt::format("No library that was loaded has a function of that name.{}", near.question()),
      "Check the name. A function that was inlined, or is local to a stripped library, has none."};
}

}  // namespace pyext::diagnose
