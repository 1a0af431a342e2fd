#include "inspect/builds/environment.h"

#include <algorithm>
#include <filesystem>
#include <nlohmann/json.hpp>
#include <set>

#include "support/environment.h"
#include "support/file.h"
#include "support/interrupt.h"
#include "support/nearby.h"
#include "support/text.h"

namespace pyext::builds {
namespace {

namespace fs = std::filesystem;

constexpr size_t kMostPackageEntries = 20'000;
constexpr size_t kLargestNote = size_t{1} << 16;

std::string canonical_path(const fs::path& path) {
  std::error_code ignored;
  return fs::weakly_canonical(path, ignored);
}

std::vector<fs::path> entries_of(const fs::path& folder) {
  std::vector<fs::path> entries;
  std::error_code failure;
  for (fs::directory_iterator entry(folder, failure), end;
       !failure && entry != end && entries.size() < kMostPackageEntries; entry.increment(failure)) {
    check_interrupt();
    entries.push_back(entry->path());
  }
  std::ranges::sort(entries);
  return entries;
}

std::string percent_decoded(std::string_view text) {
  std::string decoded;
  for (size_t at = 0; at < text.size(); ++at) {
    const auto byte = text[at] == '%' ? parse_unsigned(text.substr(at + 1, 2), 16) : std::nullopt;
    decoded += byte ? static_cast<char>(*byte) : text[at];
    at += byte ? 2 : 0;
  }
  return decoded;
}

// PEP 610.
void read_direct_url(Distribution& distribution) {
  constexpr std::string_view kScheme = "file://";
  const auto text = read_file(distribution.metadata + "/direct_url.json", kLargestNote);
  if (!text) return;
  auto note = nlohmann::json::parse(*text, nullptr, false);
  if (!note.is_object() || !note["url"].is_string() || !note["dir_info"].is_object()) return;
  const auto url = note["url"].get<std::string>();
  if (!url.starts_with(kScheme)) return;
  distribution.project = canonical_path(percent_decoded(url.substr(kScheme.size())));
  distribution.editable = note["dir_info"]["editable"] == true;
}

// The site-packages or dist-packages above a file; empty if there is none.
std::string packages_above(std::string_view path) {
  constexpr std::string_view kEnd = "-packages";
  for (const std::string_view name : {"/site-packages/", "/dist-packages/"}) {
    if (const size_t at = path.rfind(name); at != std::string_view::npos)
      return std::string(path.substr(0, path.find(kEnd, at) + kEnd.size()));
  }
  return "";
}

fs::path prefix_of(const fs::path& python) {
  return python.parent_path().parent_path();
}

bool is_in_virtual_environment(const fs::path& python) {
  return file_id(python) && file_id(prefix_of(python) / "pyvenv.cfg");
}

// A virtual environment's python is a link, which a debugger may have followed. The libraries that
// were loaded from the environment then lead back to it.
std::string python_among(const std::vector<std::string>& files) {
  std::string plain;
  for (const std::string& file : files) {
    if (!base_name(file).starts_with("python") || is_library_name(file)) continue;
    std::error_code ignored;
    const fs::path python = fs::absolute(file, ignored).lexically_normal();
    if (is_in_virtual_environment(python)) return python;
    if (plain.empty()) plain = python;
  }
  for (const std::string& file : files) {
    const fs::path python =
        (fs::path(packages_above(file)) / "../../../bin/python").lexically_normal();
    if (python.is_absolute() && is_in_virtual_environment(python)) return python;
  }
  return plain;
}

std::vector<std::string> package_folders_of(const std::string& python) {
  std::vector<fs::path> prefixes{prefix_of(python)};
  if (!is_in_virtual_environment(python))
    prefixes = {environment("HOME") + "/.local", prefixes[0] / "local", prefixes[0]};
  // One prefix can hold several versions. The executable's own name tells which this is.
  const std::string version(base_name(canonical_path(python)));
  std::vector<std::string> folders;
  for (const fs::path& prefix : python.empty() ? std::vector<fs::path>() : prefixes) {
    for (const fs::path& library : entries_of(prefix / "lib")) {
      if (!library.filename().native().starts_with(version)) continue;
      for (const char* name : {"site-packages", "dist-packages"}) folders.push_back(library / name);
    }
  }
  return folders;
}

// What the .pth files of a folder add to sys.path. That is how one environment inherits another.
std::vector<std::string> inherited_folders(const std::string& folder) {
  std::vector<std::string> folders;
  for (const fs::path& entry : entries_of(folder)) {
    const std::string text =
        entry.extension() == ".pth" ? read_file(entry, kLargestNote).value_or("") : "";
    for (const std::string_view line : split(text, '\n')) {
      if (line.starts_with('/') && line.ends_with("-packages")) folders.emplace_back(line);
    }
  }
  return folders;
}

std::vector<uint64_t> release_numbers(std::string_view version) {
  std::vector<uint64_t> numbers;
  for (const std::string_view part : split(version, '.'))
    numbers.push_back(
        parse_unsigned(part.substr(0, part.find_first_not_of("0123456789"))).value_or(0));
  numbers.resize(3);
  return numbers;
}

}  // namespace

std::string Distribution::installer() const {
  return std::string(trim(read_file(metadata + "/INSTALLER", kLargestNote).value_or("")));
}

std::vector<std::string> Distribution::libraries() const {
  const std::string record = read_file(metadata + "/RECORD").value_or("");
  std::vector<std::string> paths;
  for (const std::string_view line : split(record, '\n')) {
    const std::string_view file = line.substr(0, line.find(','));
    if (is_library_name(file))
      paths.push_back(canonical_path(fs::path(metadata).parent_path() / file));
  }
  return paths;
}

std::vector<Distribution> distributions_in(const std::string& folder) {
  std::vector<Distribution> distributions;
  for (const fs::path& entry : entries_of(folder)) {
    const std::string stem = entry.stem();
    const size_t dash = stem.rfind('-');
    if (entry.extension() != ".dist-info" && entry.extension() != ".egg-info") continue;
    if (dash == std::string::npos) continue;
    const auto parts = split(stem, '-');
    read_direct_url(distributions.emplace_back(
        Distribution{normalised_name(parts[0]), std::string(parts[1]), entry}));
  }
  return distributions;
}

Environment Environment::of_program(const std::vector<std::string>& files) {
  Environment found{.python = python_among(files)};
  std::vector<std::string> folders = package_folders_of(found.python);
  for (const std::string& own : std::vector(folders))
    std::ranges::move(inherited_folders(own), std::back_inserter(folders));
  std::ranges::transform(files, std::back_inserter(folders), packages_above);
  std::set<std::string> seen;
  for (const std::string& folder : folders) {
    if (!folder.empty() && seen.insert(canonical_path(folder)).second)
      std::ranges::move(distributions_in(folder), std::back_inserter(found.distributions));
  }
  return found;
}

const Distribution* Environment::named(std::string_view name) const {
  const auto found = std::ranges::find(distributions, name, &Distribution::name);
  return found == distributions.end() ? nullptr : &*found;
}

bool Environment::satisfies(const Requirement& requirement) const {
  const Distribution* installed = named(requirement.name);
  return installed && release_numbers(installed->version) >= release_numbers(requirement.minimum);
}

bool is_packaged(const std::string& library) {
  std::error_code ignored;
  return !packages_above(library).empty() || contains(library, "/lib-dynload/") ||
         library.starts_with("/usr/lib") || library.starts_with("/lib/") ||
         library.starts_with("/lib64/") || fs::exists(prefix_of(library) / "conda-meta", ignored);
}

}  // namespace pyext::builds
