#include "inspect/target/moved_files.h"

#include <algorithm>
#include <filesystem>
#include <ranges>

#include "platform/elf/header_page.h"
#include "support/interrupt.h"
#include "support/log.h"
#include "support/text.h"

namespace pyext {
namespace {

namespace fs = std::filesystem;

// Opening every file of an environment would take seconds.
bool may_be_elf(std::string_view name) {
  return !contains(name, ".") || contains(name, ".so") || name.ends_with(".debug") ||
         name.starts_with("python");
}

std::string build_id_of(const std::string& path) {
  const auto file = File::try_open(path);
  const auto header = file ? HeaderPage::of(*file) : std::nullopt;
  return header ? header->hex_build_id() : "";
}

size_t common_last_parts(std::string_view one, std::string_view other) {
  const auto ours = split(one, '/');
  const auto theirs = split(other, '/');
  const auto differs =
      std::ranges::mismatch(ours | std::views::reverse, theirs | std::views::reverse);
  return static_cast<size_t>(differs.in1 - ours.rbegin());
}

std::vector<Place> all_under(const std::multimap<std::string, Place>& index,
                             const std::string& key) {
  std::vector<Place> places;
  for (auto [entry, end] = index.equal_range(key); entry != end; ++entry)
    places.push_back(entry->second);
  return places;
}

}  // namespace

MovedFiles::MovedFiles(const std::vector<std::string>& folders) {
  if (!folders.empty()) root_ = open_folder("/");
  for (const std::string& path : folders) {
    std::error_code ignored;  // A folder that is not there has no files.
    const std::string real = fs::canonical(path, ignored);
    if (std::ranges::count(folders_, real, &Folder::path) == 0)
      folders_.push_back({real, open_folder(real)});
  }
}

const std::multimap<std::string, Place>& MovedFiles::by_name() {
  if (by_name_) return *by_name_;
  std::multimap<std::string, Place> index;
  for (const Folder& folder : folders_) {
    std::error_code failure;
    for (fs::recursive_directory_iterator
             entry(folder.path, fs::directory_options::skip_permission_denied, failure),
         end;
         !failure && entry != end; entry.increment(failure)) {
      check_interrupt();
      std::error_code ignored;
      if (!entry->is_regular_file(ignored)) continue;
      const fs::path& path = entry->path();
      index.emplace(path.filename(), Place{root_.get(), folder.descriptor.get(),
                                           path.lexically_relative(folder.path), path});
    }
    if (failure) log::debug("cannot list all of {}: {}", folder.path, failure.message());
  }
  return by_name_.emplace(std::move(index));
}

std::vector<Place> MovedFiles::with_build_id(const std::string& id) {
  if (!by_build_id_) {
    std::multimap<std::string, Place> index;
    for (const auto& [name, place] : by_name()) {
      check_interrupt();
      const std::string its_id = may_be_elf(name) ? build_id_of(place.name) : "";
      if (!its_id.empty()) index.emplace(its_id, place);
    }
    by_build_id_ = std::move(index);
  }
  return all_under(*by_build_id_, id);
}

std::vector<Place> MovedFiles::named_like(const std::string& path) {
  return all_under(by_name(), std::string(base_name(path)));
}

std::optional<Place> MovedFiles::best_match(const std::string& path) {
  std::vector<Place> places = named_like(path);
  const auto likeness = [&](const Place& place) { return common_last_parts(path, place.name); };
  std::erase_if(
      places, [&](const Place& place) { return likeness(place) < 2 && contains(place.path, "/"); });
  std::ranges::stable_sort(places, std::greater(), likeness);
  if (places.empty()) return std::nullopt;
  const bool is_tie = std::ranges::any_of(places, [&](const Place& other) {
    return other.name != places[0].name && likeness(other) == likeness(places[0]);
  });
  if (is_tie) log::debug("several files could be {}, so none is chosen", path);
  return is_tie ? std::nullopt : std::optional(places[0]);
}

}  // namespace pyext
