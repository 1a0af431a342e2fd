#include "inspect/diagnose/surroundings.h"

#include <algorithm>
#include <filesystem>

#include "inspect/diagnose/source_kinds.h"
#include "inspect/values/knowledge.h"
#include "support/interrupt.h"
#include "support/nearby.h"
#include "support/text.h"

namespace pyext::diagnose {
namespace {

constexpr size_t kMostOtherLibraries = 200;
constexpr size_t kMostIncludersRead = 5000;
constexpr size_t kMostNamesakes = 8;

std::string real_path(const std::string& path) {
  std::error_code ignored;
  return std::filesystem::weakly_canonical(path, ignored);
}

// Those in which a framework builds extensions as the program runs.
std::vector<std::string> framework_folders() {
  std::vector<std::string> folders;
  for (const Knowledge* pack : pack_knowledge()) {
    if (pack->build_folders) std::ranges::move(pack->build_folders(), std::back_inserter(folders));
  }
  return folders;
}

bool adopt_project(Origin& origin, const std::string& folder) {
  auto project = builds::Project::read(folder);
  for (const Knowledge* pack : pack_knowledge()) {
    if (!project || !pack->build_backend || !pack->build_backend->builds(*project)) continue;
    origin.project = std::move(project);
    origin.backend = pack->build_backend;
    return true;
  }
  return false;
}

// Whether a line says include "NAME" or include <NAME>, perhaps with folders before the name.
bool includes(std::string_view text, std::string_view name) {
  return contains(text, name) && std::ranges::any_of(split(text, '\n'), [&](std::string_view line) {
           line = trim(line);
           if (line.starts_with('#')) line = trim(line.substr(1));
           const size_t start = line.find_first_of("\"'<");
           if (!line.starts_with("include") || start == std::string_view::npos) return false;
           line.remove_prefix(start + 1);
           return path_ends_with(line.substr(0, line.find_first_of("\"'>")), name);
         });
}

bool has_lines_of(const LibraryFile& library, std::string_view ending) {
  DebugInfo* dwarf = library.binary->dwarf_file() ? library.binary->debug_info() : nullptr;
  return dwarf && !dwarf->files_named(ending).empty();
}

}  // namespace

bool LibraryFile::is_build_of(const LibraryFile& other) const {
  const std::string_view name = base_name(other.path);
  if (base_name(path) == name) return binary->resembles(*other.binary);
  const std::string entry = fmt::format("PyInit_{}", name.substr(0, name.find('.')));
  return binary->find_exported(entry) && other.binary->find_exported(entry);
}

bool Origin::has_installed(const std::string& library) const {
  return std::ranges::count(installed_libraries, real_path(library)) > 0;
}

Surroundings::Surroundings(BinaryCache& cache, std::vector<LoadedFile> loaded) : cache_(cache) {
  std::vector<std::string> paths;
  for (LoadedFile& file : loaded) {
    paths.push_back(file.path);
    auto binary = cache.try_open(file.path);
    if (binary && std::ranges::count(loaded_, binary, &LibraryFile::binary) == 0)
      loaded_.push_back({std::move(file.path), std::move(binary), file.replaced});
  }
  environment_ = builds::Environment::of_program(paths);
}

std::vector<std::string> Surroundings::folders_for(const Location& location) const {
  std::vector<std::string> folders{project_folder(".")};
  std::ranges::move(framework_folders(), std::back_inserter(folders));
  if (location.file.starts_with('/'))
    folders.push_back(project_folder(std::string(directory_name(location.file))));
  // pip notes the folder from which it has installed a package.
  for (const builds::Distribution& each : environment_.distributions) {
    if (!each.project.empty()) folders.push_back(project_folder(each.project));
  }
  return folders;
}

void Surroundings::add_other(std::string path) {
  auto binary = others_.size() < kMostOtherLibraries ? cache_.try_open(path) : nullptr;
  if (binary && std::ranges::count(loaded_, binary, &LibraryFile::binary) == 0)
    others_.push_back({std::move(path), std::move(binary)});
}

void Surroundings::look_for(const Location& location) {
  const std::vector<std::string> folders = folders_for(location);
  if (std::exchange(folders_, folders) == folders) return;
  others_.clear();
  sources_.clear();
  builds_.clear();
  for (const builds::Distribution& each : environment_.distributions) {
    for (std::string& path : each.project.empty() ? std::vector<std::string>() : each.libraries())
      add_other(std::move(path));
  }
  const auto is_build = [](std::string_view name) {
    return name == "build.ninja" || name == "CMakeCache.txt";
  };
  const auto wanted = [&](std::string_view name) {
    return is_library_name(name) || is_source_name(name) || is_build(name);
  };
  std::set<std::string> searched;
  std::set<std::string> found;
  for (const std::string& folder : folders) {
    if (!searched.insert(folder).second) continue;
    for (std::string& path : find_files({folder}, wanted)) {
      if (!found.insert(path).second) continue;
      if (is_build(base_name(path))) {
        builds_.emplace(directory_name(path));
      } else if (is_source_name(path)) {
        sources_.push_back(std::move(path));
      } else {
        add_other(std::move(path));
      }
    }
  }
}

// The nearest project above the source. Failing that, one that is installed from the same checkout,
// as when the bindings have a folder of their own.
void Surroundings::find_project(Origin& origin) const {
  for (std::string_view folder = directory_name(origin.path);
       folder.size() >= origin.checkout.size() && !folder.empty();
       folder = directory_name(folder)) {
    if (adopt_project(origin, std::string(folder))) break;
  }
  for (const builds::Distribution& each : environment_.distributions) {
    if (!origin.project && builds::is_below(each.project, origin.checkout))
      adopt_project(origin, each.project);
    if (origin.project && !origin.installed && each.project == origin.project->folder)
      origin.installed = &each;
  }
  if (origin.project && !origin.installed)
    origin.installed = environment_.named(origin.project->name);
  if (origin.installed) origin.installed_libraries = origin.installed->libraries();
}

std::string Surroundings::file_including(const std::string& header) const {
  const builds::Language* language = language_of(header);
  std::vector<std::string> headers{header};
  size_t reads = 0;
  for (size_t i = 0; i < headers.size(); ++i) {
    const std::string name(base_name(headers[i]));
    for (const std::string& source : sources_) {
      if (language_of(source) != language || std::ranges::count(headers, source) > 0) continue;
      if (++reads > kMostIncludersRead) return header;
      check_interrupt();
      const std::string text = read_file(source, size_t{1} << 20).value_or("");
      if (!includes(text, name)) continue;
      if (!is_header_name(source)) return source;
      headers.push_back(source);
    }
  }
  return header;
}

Origin Surroundings::origin_at(const std::string& path) const {
  Origin origin{.path = path, .exists = true};
  origin.compiled = is_header_name(path) || translation_of(path) ? file_including(path) : path;
  origin.checkout = project_folder(std::string(directory_name(path)));
  find_project(origin);
  return origin;
}

Origin Surroundings::origin_of(const std::string& file) const {
  std::vector<std::string> paths;
  std::ranges::copy_if(sources_, std::back_inserter(paths),
                       [&](const std::string& path) { return path_ends_with(path, file); });
  if (paths.empty()) {
    return file.starts_with('/') && file_id(file) ? origin_at(real_path(file))
                                                  : Origin{.path = file, .compiled = file};
  }
  const auto is_afar = [&](const std::string& path) {
    return !builds::is_below(path, folders_[0]);
  };
  if (!is_afar(paths[0])) std::erase_if(paths, is_afar);
  Origin origin = origin_at(paths[0]);
  const auto is_in_use = [&](const Origin& candidate) {
    return std::ranges::any_of(loaded_, [&](const auto& each) { return owns(candidate, each); });
  };
  for (size_t i = 1; i < std::min(paths.size(), kMostNamesakes) && !is_in_use(origin); ++i) {
    if (Origin other = origin_at(paths[i]); is_in_use(other)) origin = std::move(other);
  }
  // A project may have a file of this name for each platform. Only its build knows which it uses.
  const auto namesakes = std::ranges::count_if(
      paths, [&](const std::string& path) { return builds::is_below(path, origin.checkout); });
  if (namesakes > 1 && origin.compiled == origin.path && !translation_of(file))
    origin.compiled = file;
  return origin;
}

bool Surroundings::owns(const Origin& origin, const LibraryFile& library) const {
  if (!origin.exists) return false;
  if (origin.has_installed(library.path)) return true;
  const std::string& home = origin.project ? origin.project->folder : origin.checkout;
  const auto is_at_home = [&](const std::string& path) {
    return builds::is_below(path, home) && !builds::is_packaged(path);
  };
  // `cmake --install` and the like leave no record, but the build has a copy.
  return is_at_home(real_path(library.path)) ||
         std::ranges::any_of(others_, [&](const LibraryFile& each) {
           return base_name(each.path) == base_name(library.path) && is_at_home(each.path) &&
                  each.is_build_of(library);
         });
}

std::vector<const LibraryFile*> Surroundings::loaded_for(const Origin& origin) const {
  std::vector<const LibraryFile*> own;
  std::vector<const LibraryFile*> unknown;
  std::vector<const LibraryFile*> packaged;
  for (const LibraryFile& each : loaded_) {
    auto& others = builds::is_packaged(each.path) ? packaged : unknown;
    (owns(origin, each) ? own : others).push_back(&each);
  }
  // With no library of the project in sight, the source may be a copy of a package's own.
  const bool is_built = !own.empty() || std::ranges::any_of(others_, [&](const auto& each) {
    return owns(origin, each);
  });
  std::erase_if(packaged, [&](const LibraryFile* each) {
    return origin.exists && !has_lines_of(*each, is_built ? origin.path : base_name(origin.path));
  });
  own.insert(own.end(), unknown.begin(), unknown.end());
  own.insert(own.end(), packaged.begin(), packaged.end());
  return own;
}

std::string Surroundings::build_folder_of(const std::string& library) const {
  std::string build = enclosing_build(std::string(directory_name(library)));
  for (const LibraryFile& other : others_) {
    if (build.empty() && base_name(other.path) == base_name(library))
      build = enclosing_build(std::string(directory_name(other.path)));
  }
  return build.empty() && builds_.size() == 1 ? *builds_.begin() : build;
}

std::string Surroundings::rebuild_command(const Origin& origin, const std::string& library) const {
  const builds::Language* language = language_of(origin.compiled);
  if (origin.project) {
    const builds::Situation situation{
        .project = *origin.project,
        .environment = environment_,
        .installed = origin.installed,
        .library = library.empty() ? "" : real_path(library),
        .is_installed_copy = origin.has_installed(library),
        .build = enclosing_build(std::string(directory_name(library))),
        .source = origin.compiled,
        .language = language};
    if (std::string command = origin.backend->debug_command(situation); !command.empty())
      return command;
  }
  if (language && !language->translation)
    return fmt::format("Build the {} code with debug info, and do not strip it.", language->name);
  const std::string build = build_folder_of(library);
  return builds::debuginfo_command(origin.compiled, build.empty() ? "BUILD_DIR" : build,
                                   builds::is_packaged(library) ? environment_.python : "");
}

}  // namespace pyext::diagnose
