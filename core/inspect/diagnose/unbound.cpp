#include "inspect/diagnose/unbound.h"

#include <algorithm>
#include <ranges>

#include "inspect/diagnose/compiled_files.h"
#include "inspect/diagnose/misspelt.h"
#include "inspect/diagnose/source_kinds.h"
#include "inspect/target/target_files.h"
#include "inspect/values/knowledge.h"
#include "support/interrupt.h"
#include "support/shell.h"
#include "support/spelling.h"
#include "support/text.h"

namespace pyext::diagnose {
namespace {

constexpr size_t kMostSourcesRead = 5000;
constexpr size_t kLargestSource = size_t{1} << 26;

// The name under which the library lists the source; empty if it does not.
std::string compiled_as(const Binary& binary, std::string_view source) {
  const std::vector<std::string> files = compiled_files(binary);
  const std::vector<std::string> names = compiled_names(source);
  const auto found = std::ranges::find_first_of(files, names);
  return found == files.end() ? "" : *found;
}

bool is_foreign_file(const SourceFile& file, const Origin& origin) {
  if (!origin.exists || file_id(file.path) == file_id(origin.path)) return false;
  const builds::Language* language = language_of(file.path);
  const auto is_in_path = [&](std::string_view part) { return contains(file.path, part); };
  return (language && std::ranges::any_of(language->foreign_paths, is_in_path)) ||
         builds::is_packaged(file.path) || file.path.starts_with("/usr/include/");
}

// Without the files of the same name that the library has from other packages.
std::vector<SourceFile> lines_in(Binary& binary, const std::string& file, const Origin& origin) {
  DebugInfo* dwarf = binary.dwarf_file() && !file.empty() ? binary.debug_info() : nullptr;
  std::vector<SourceFile> files = dwarf ? dwarf->files_named(file) : std::vector<SourceFile>();
  std::erase_if(files, [&](const SourceFile& each) { return is_foreign_file(each, origin); });
  return files;
}

bool holds(Binary& binary, const Origin& origin, const Location& location) {
  if (!location.function.empty()) return !symbols_at(binary, location).empty();
  return !compiled_as(binary, origin.compiled).empty() ||
         !lines_in(binary, location.file, origin).empty();
}

// With link-time optimisation, and in some languages, a symbol table names none of the sources.
bool names_its_sources(Binary& binary, const std::vector<std::string>& sources,
                       const Origin& origin) {
  std::set<std::string> names;
  for (const std::string& source : sources)
    std::ranges::move(compiled_names(source), std::inserter(names, names.end()));
  const auto is_source = [&](const std::string& name) { return names.contains(name); };
  if (std::ranges::any_of(compiled_files(binary), is_source)) return true;
  DebugInfo* dwarf = binary.dwarf_file() ? binary.debug_info() : nullptr;
  return dwarf && std::ranges::any_of(dwarf->units(), [&](const SourceFile& unit) {
           return builds::is_below(unit.path, origin.checkout);
         });
}

// An assertion or a traceback keeps the name of its file.
bool mentions(const Binary& binary, std::string_view source) {
  const Elf64_Shdr* strings = binary.elf().section(".rodata");
  return strings &&
         contains(text_of(binary.elf().content(*strings)), fmt::format("/{}", base_name(source)));
}

std::optional<DeviceCode> device_code_of(const Binary& binary, std::string_view source) {
  for (const Knowledge* pack : pack_knowledge()) {
    if (auto code = pack->device_code ? pack->device_code(binary, source) : std::nullopt)
      return code;
  }
  return std::nullopt;
}

}  // namespace

std::optional<Reason> BindingExplainer::explain(const Location& location) {
  if (!location.is_known()) return std::nullopt;
  around_.look_for(location);
  const bool is_line = location.function.empty();
  const Origin origin = is_line ? around_.origin_of(location.file) : Origin{};
  const Libraries libraries = around_.loaded_for(origin);
  for (const LibraryFile* library : libraries) {
    check_interrupt_now();
    if (!holds(*library->binary, origin, location)) continue;
    if (auto reason = check_newer_copy(*library, origin, location)) return reason;
  }
  return is_line ? explain_line(libraries, origin, location) : explain_function(location);
}

Reason BindingExplainer::lacks_lines(std::string cause, const LibraryFile& library,
                                     const Origin& origin) const {
  if (!origin.exists && builds::is_packaged(library.path)) {
    return {std::move(cause),
            "If you mean a file of your own, start the debugger in its project, or give its whole "
            "path. Otherwise build that package from its source, with -g."};
  }
  if (origin.project && origin.has_installed(library.path) &&
      origin.installed->project != origin.project->folder)
    cause += fmt::format(" That library was not installed from {}.", origin.project->folder);
  return {std::move(cause), around_.rebuild_command(origin, library.path)};
}

std::string BindingExplainer::build_again(const Origin& origin, const LibraryFile& library) const {
  return origin.project && around_.owns(origin, library)
             ? around_.rebuild_command(origin, library.path)
             : "Build it again.";
}

Reason BindingExplainer::not_loaded(const LibraryFile& library, bool is_guess) const {
  return {fmt::format("It is {}in {}, which {}.", is_guess ? "probably " : "", library.path,
                      files_ ? "is not loaded yet" : "the program never loaded"),
          fmt::format("See that the program imports it, and not in a child process. To stop when "
                      "it does: break-on-load {}",
                      shell::quoted(base_name(library.path)))};
}

std::optional<Reason> BindingExplainer::check_newer_copy(const LibraryFile& library,
                                                         const Origin& origin,
                                                         const Location& location) {
  if (library.replaced) {
    return Reason{fmt::format("{} was rebuilt after the program had loaded it.", library.path),
                  "Run the program again."};
  }
  const bool is_line = location.function.empty();
  for (const LibraryFile& other : around_.others()) {
    if (base_name(other.path) != base_name(library.path) || !other.is_build_of(library) ||
        !holds(*other.binary, origin, location))
      continue;
    // Copying helps only if the other has what the breakpoint needs.
    if (is_line && (lines_in(*other.binary, location.file, origin).empty() ||
                    modified(other.path) < modified(origin.path)))
      continue;
    const bool better = is_line && lines_in(*library.binary, location.file, origin).empty();
    const bool newer =
        modified(other.path) > modified(library.path) &&
        !std::ranges::equal(other.binary->elf().bytes(), library.binary->elf().bytes());
    if (!better && !newer && !library.binary->is_stripped()) continue;
    const std::string id = library.binary->elf().build_id();
    const bool same_build = !id.empty() && id == other.binary->elf().build_id();
    if (same_build && !library.binary->is_stripped() && !better) continue;
    return Reason{
        fmt::format("The program loaded {}, which is {} than the one that was built, {}.",
                    library.path, same_build ? "a stripped copy, other" : "another copy",
                    other.path),
        fmt::format("cp {} {}", builds::shown_path(other.path), builds::shown_path(library.path))};
  }
  return std::nullopt;
}

std::optional<Reason> BindingExplainer::check_elsewhere(const Origin& origin,
                                                        const Location& location) {
  for (const LibraryFile& library : around_.loaded()) {
    if (library.replaced || holds(*library.binary, origin, location)) continue;
    if (auto reason = check_newer_copy(library, origin, location)) return reason;
  }
  for (const LibraryFile& other : around_.others()) {
    const auto stands_in = [&](const LibraryFile& each) { return other.is_build_of(each); };
    if (holds(*other.binary, origin, location) && std::ranges::none_of(around_.loaded(), stands_in))
      return not_loaded(other, false);
  }
  return std::nullopt;
}

// Among the libraries that do not say what they were made from.
const LibraryFile* BindingExplainer::likeliest_holder(const std::vector<LibraryFile>& libraries,
                                                      const Origin& origin) const {
  const std::string_view name = base_name(origin.compiled);
  const LibraryFile* best = nullptr;
  int most = 0;
  for (const LibraryFile& library : libraries) {
    Binary& binary = *library.binary;
    const bool is_own = around_.owns(origin, library);
    // Another package may mention a file of its own that has this name.
    if (!is_own && origin.exists && builds::is_packaged(library.path)) continue;
    if (!binary.is_stripped() &&
        (!is_own || !origin.project || names_its_sources(binary, around_.sources(), origin)))
      continue;
    const bool copy_has_it = std::ranges::any_of(around_.others(), [&](const LibraryFile& other) {
      return other.is_build_of(library) && !compiled_as(*other.binary, origin.compiled).empty();
    });
    const bool is_namesake =
        is_own && contains(base_name(library.path), name.substr(0, name.rfind('.')));
    const int signs = (copy_has_it ? 8 : 0) + (mentions(binary, origin.path) ? 2 : 0) +
                      (is_namesake ? 2 : 0) + (is_own ? 3 : 0);
    if (signs > most) std::tie(best, most) = std::pair(&library, signs);
  }
  return best;
}

std::optional<Reason> BindingExplainer::check_unnamed(const Origin& origin) {
  const LibraryFile* library = likeliest_holder(around_.loaded(), origin);
  if (!library) return std::nullopt;
  const std::string_view lack = library->binary->is_stripped()
                                    ? "is stripped, so it has no lines and no local functions"
                                    : "was built without debug info";
  return lacks_lines(
      fmt::format("{} {}. It probably holds {}.", library->path, lack, base_name(origin.path)),
      *library, origin);
}

std::optional<Reason> BindingExplainer::check_lines(const LibraryFile& library,
                                                    const SourceFile& file, const Origin& origin,
                                                    const Location& location) {
  const std::string_view name = base_name(file.path);
  // A build in a temporary folder, or with relative paths, does not lead back to the source.
  const std::string path = origin.exists && !file_id(file.path) ? origin.path : file.path;
  if (modified(path) > modified(library.path)) {
    return Reason{
        fmt::format("{} is newer than {}, so its lines may have moved.", path, library.path),
        build_again(origin, library)};
  }
  if (file.lines.contains(location.line)) return std::nullopt;
  const auto device = device_code_of(*library.binary, name);
  if (device && !device->has_lines) {
    return Reason{
        fmt::format("Line {} has no host code, and the device code in {} was built without {}.",
                    location.line, library.path, device->flag),
        around_.rebuild_command(origin, library.path)};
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
  const auto opened = files_
                          ? files_->open(path)
                          : files_by_search({}, {std::nullopt, owner_of(library.path)})->open(path);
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
                around_.rebuild_command(origin, library.path)};
}

// For a library that has no lines of the file.
std::optional<Reason> BindingExplainer::check_compiled(const LibraryFile& library,
                                                       const Origin& origin,
                                                       const Location& location) {
  const std::string compiled = compiled_as(*library.binary, origin.compiled);
  if (compiled.empty()) return std::nullopt;
  const std::string name(base_name(location.file));
  if (const auto elsewhere = lines_in(*library.binary, name, origin); !elsewhere.empty()) {
    return Reason{fmt::format("{} was built from {}, and not from that folder.", library.path,
                              elsewhere[0].path),
                  fmt::format("Use {}:{}.", name, location.line)};
  }
  const bool has_debug_info = !lines_in(*library.binary, compiled, origin).empty();
  std::string cause = fmt::format("{} holds {}, but ", library.path, name);
  if (const builds::Translation* translation = translation_of(name)) {
    cause += fmt::format("{} wrote {} without #line directives ({}){}.", language_of(name)->name,
                         compiled, translation->option,
                         has_debug_info ? "" : ", and that was built without -g");
  } else if (has_debug_info) {
    cause = fmt::format("{} includes {}, but none of that file's code is left in {}.", compiled,
                        name, library.path);
  } else {
    const auto device = device_code_of(*library.binary, location.file);
    cause +=
        device && !device->has_lines
            ? fmt::format("it was built without -g, and its device code without {}.", device->flag)
            : "it was built without -g.";
  }
  return lacks_lines(std::move(cause), library, origin);
}

std::optional<Reason> BindingExplainer::explain_line(const Libraries& libraries,
                                                     const Origin& origin,
                                                     const Location& location) {
  // The project's libraries are heard out before any other.
  for (const bool own : {true, false}) {
    Libraries group = libraries;
    std::erase_if(group,
                  [&](const LibraryFile* each) { return around_.owns(origin, *each) != own; });
    std::optional<Reason> first;
    for (const LibraryFile* library : group) {
      for (const SourceFile& file : lines_in(*library->binary, location.file, origin)) {
        auto reason = check_lines(*library, file, origin, location);
        if (!reason) return std::nullopt;
        if (!first) first = std::move(reason);
      }
    }
    if (first) return first;
    for (const LibraryFile* library : group) {
      if (auto reason = check_compiled(*library, origin, location)) return reason;
    }
  }
  if (auto reason = check_elsewhere(origin, location)) return reason;
  if (auto reason = check_unnamed(origin)) return reason;
  return explain_missing_file(origin, location);
}

Reason BindingExplainer::explain_missing_file(const Origin& origin, const Location& location) {
  if (!origin.exists) {
    Suggestions near(base_name(location.file));
    for (const LibraryFile& library : around_.loaded()) {
      for (const std::string& name : compiled_files(*library.binary)) near.consider(name);
    }
    for (const std::string& path : around_.sources()) near.consider(base_name(path));
    return {fmt::format("No library that was loaded has a file of that name.{}", near.question()),
            "Check the name."};
  }
  const auto is_own = [&](const LibraryFile& each) { return around_.owns(origin, each); };
  const bool has_loaded_own = std::ranges::any_of(around_.loaded(), is_own);
  if (const LibraryFile* other =
          has_loaded_own ? nullptr : likeliest_holder(around_.others(), origin))
    return not_loaded(*other, true);
  const std::string cause = fmt::format("No library that was loaded has lines of {}.", origin.path);
  if (is_header_name(origin.compiled))
    return {cause, "Give a file that includes it to: pyext debuginfo FILE -p BUILD_DIR"};
  if (origin.project && !has_loaded_own) return {cause, around_.rebuild_command(origin, "")};
  return {cause, "Add it to the build, and build it."};
}

std::optional<Reason> BindingExplainer::check_definition(const std::string& source,
                                                         const Location& location) {
  const std::string text = read_file(source, size_t{1} << 22).value_or("");
  if (const builds::Translation* translation = translation_of(source)) {
    const int line = translation->definition_line(text, location.identifier());
    if (line == 0) return std::nullopt;
    return Reason{
        fmt::format("It is at {}:{}, and {} gives its functions other names in C.", source, line,
                    language_of(source)->name),
        fmt::format("Use a line of its body, such as {}:{}.", base_name(source), line + 1)};
  }
  if (!defines_function(text, location.identifier())) return std::nullopt;
  const Origin origin = around_.origin_of(source);
  for (const LibraryFile* library : around_.loaded_for(origin)) {
    if (compiled_as(*library->binary, origin.compiled).empty()) continue;
    if (modified(source) > modified(library->path)) {
      return Reason{fmt::format("It is in {}, which is newer than {}.", source, library->path),
                    build_again(origin, *library)};
    }
    return lacks_lines(
        fmt::format(
            "It is in {}, but has no code of its own in {}: it was inlined or optimised away.",
            source, library->path),
        *library, origin);
  }
  return check_unnamed(origin);
}

std::optional<Reason> BindingExplainer::explain_function(const Location& location) {
  const auto is_loaded = [&](const Location& wanted) {
    return std::ranges::any_of(around_.loaded(), [&](const LibraryFile& library) {
      return !symbols_at(*library.binary, wanted).empty();
    });
  };
  if (is_loaded(location)) return std::nullopt;
  if (auto reason = check_elsewhere({}, location)) return reason;
  const bool wrong_scope = is_loaded({.function = std::string(location.identifier())});
  for (const std::string& source :
       around_.sources() | std::views::take(wrong_scope ? 0 : kMostSourcesRead)) {
    check_interrupt();
    if (auto reason = check_definition(source, location)) return reason;
  }
  Suggestions near(location.identifier());
  for (const LibraryFile& library : around_.loaded()) suggest_functions(*library.binary, near);
  return Reason{
      fmt::format("No library that was loaded has a function of that name.{}", near.question()),
      "Check the name. A function that was inlined, or is local to a stripped library, has none."};
}

}  // namespace pyext::diagnose
