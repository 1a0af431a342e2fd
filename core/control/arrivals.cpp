#include "control/arrivals.h"

#include <fnmatch.h>

#include <algorithm>

#include "inspect/report/paths.h"
#include "inspect/symbols/loader.h"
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

std::vector<Arrival> Arrivals::update(Process& process) {
  const LinkMap map = read_link_map(process);
  if (loaded_.empty()) seen_.clear();
  std::set<std::pair<Address, std::string>> now;
  std::vector<Arrival> arrivals;
  for (const LinkEntry& entry : map.entries) {
    const bool known = loaded_.contains({entry.dynamic, entry.name});
    if (known || map.settled) now.emplace(entry.dynamic, entry.name);
    Library* library = !known && map.settled ? library_of(process, entry) : nullptr;
    if (!library) continue;
    arrivals.push_back({entry.name, library});
    seen_.emplace(library->path());
  }
  loaded_ = std::move(now);
  return arrivals;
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
