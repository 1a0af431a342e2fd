#include "control/arrivals.h"

#include <fnmatch.h>

#include <algorithm>
#include <array>

#include "inspect/report/paths.h"
#include "inspect/symbols/loader.h"
#include "inspect/target/target_files.h"
#include "platform/elf/header_page.h"
#include "support/text.h"

namespace pyext::control {
namespace {

// The program itself has no name, and the vDSO no file.
Library* library_of(Process& process, const LinkEntry& entry) {
  Library* library = entry.name.empty() ? nullptr : process.libraries().at(entry.dynamic);
  return library && library->path() != kVdsoName ? library : nullptr;
}

std::string_view without_suffixes(std::string_view path) {
  return path.substr(0, path.find('.', path.rfind('/') + 1));
}

}  // namespace

std::vector<Arrival> Arrivals::update(Process& process, bool debugger_looked) {
  const LinkMap map = read_link_map(process);
  if (!has_followed_) seen_.clear();
  has_followed_ = has_followed_ || !map.entries.empty();
  problem_ = map.entries.empty() ? "it cannot find the loader's list of them" : "";
  Entries loaded;
  Entries known;
  std::vector<Arrival> arrivals;
  for (const LinkEntry& entry : map.entries) {
    const std::pair key(entry.dynamic, entry.name);
    const bool is_known = debugger_looked || known_to_debugger_.contains(key);
    const bool arrives = is_known && map.settled && !loaded_.contains(key);
    if (is_known) known.insert(key);
    if (arrives || loaded_.contains(key)) loaded.insert(key);
    if (!arrives) continue;
    if (Library* library = library_of(process, entry)) {
      arrivals.push_back({entry.name, library});
      seen_.emplace(library->path());
    } else if (contains(entry.name, "/")) {
      problem_ = fmt::format("it cannot find {} in the process's memory", entry.name);
    }
  }
  loaded_ = std::move(loaded);
  known_to_debugger_ = std::move(known);
  return arrivals;
}

void Arrivals::process_ended() {
  loaded_.clear();
  known_to_debugger_.clear();
  has_followed_ = false;
}

void Arrivals::forget(const std::vector<Arrival>& arrivals) {
  std::erase_if(loaded_, [&](const auto& entry) {
    return std::ranges::count(arrivals, entry.second, &Arrival::name) > 0;
  });
}

std::vector<Arrival> Arrivals::present(Process& process) {
  std::vector<Arrival> all;
  for (const LinkEntry& entry : read_link_map(process).entries) {
    if (Library* library = library_of(process, entry)) all.push_back({entry.name, library});
  }
  return all;
}

bool is_replaced(const Arrival& arrival, Process& process) {
  Library& library = *arrival.library;
  if (library.has_file() && !library.binary()->elf().is_deleted()) return false;
  std::array<std::byte, kHeaderPageSize> page{};
  const auto loaded = process.memory().try_read(library.range().start, page)
                          ? HeaderPage::parse(page)
                          : std::nullopt;
  const auto file = process.target().files().open(arrival.name);
  const auto present = file ? HeaderPage::of(*file) : std::nullopt;
  return loaded && present && !present->same_build(*loaded);
}

bool library_matches(const std::string& pattern, const std::string& path) {
  const std::string name(base_name(path));
  if (contains(pattern, "/")) {
    const std::string tail = pattern.substr(pattern.starts_with("./") ? 2 : 0);
    return ::fnmatch((tail.starts_with('/') ? tail : "*/" + tail).c_str(),
                     ("/" + path).c_str() + path.starts_with('/'), 0) == 0;
  }
  // auditwheel adds a hash to the libraries that it bundles: libfoo-a34b3233.so.1.
  for (const char* prefix : {"", "lib"}) {
    for (const char* suffix :
         {"", ".*", "-[0-9a-f][0-9a-f][0-9a-f][0-9a-f][0-9a-f][0-9a-f][0-9a-f][0-9a-f].*"}) {
      if (::fnmatch((prefix + pattern + suffix).c_str(), name.c_str(), 0) == 0) return true;
    }
  }
  std::string module = "*/" + pattern;
  std::ranges::replace(module, '.', '/');
  return contains(pattern, ".") &&
         ::fnmatch(module.c_str(), std::string(without_suffixes(path)).c_str(), 0) == 0;
}

std::string familiar_name(std::string_view path) {
  const auto installed = library_path(path);
  const bool module =
      installed && !base_name(path).starts_with("lib") && !contains(path, "/lib-dynload/");
  std::string name(without_suffixes(module ? *installed : base_name(path)));
  std::ranges::replace(name, '/', '.');
  return name;
}

}  // namespace pyext::control
