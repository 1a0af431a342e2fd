#include "inspect/target/target_files.h"

#include <sys/stat.h>

#include <algorithm>
#include <cerrno>
#include <functional>

#include "platform/elf/elf_file.h"
#include "platform/elf/header_page.h"
#include "support/error.h"
#include "support/log.h"
#include "support/text.h"

namespace pyext {
namespace {

constexpr size_t kMostPathsInNote = 5;

bool is_build_of(const File& file, const HeaderPage& loaded) {
  const auto found = HeaderPage::of(file);
  return found && found->same_build(loaded) && !is_debug_file(file);
}

std::string no_right_of(const std::vector<User>& users) {
  if (users.empty()) return "pyext has no right to read there";
  const bool two = users.front().uid != users.back().uid;
  return fmt::format("the target (user {}{}) has no right to read there", users.front().uid,
                     two ? fmt::format(" or {}", users.back().uid) : "");
}

void log_miss(const Place& place, int error) {
  if (error == ENOENT) {
    log::trace("there is no file {}", place.name);
  } else {
    log::debug("cannot open {}: {}", place.name,
               error == Opened::kInProcfs ? "it is in /proc" : errno_text(error));
  }
}

}  // namespace

std::string TargetFiles::open_places(const std::vector<Place>& places, std::vector<File>& files) {
  std::vector<User> limits = users();
  std::erase_if(limits, [](const User& user) { return !has_fewer_rights(user); });
  std::string why;
  for (const Place& place : places) {
    Opened opened = open_as(limits, place);
    if (opened.file) {
      files.push_back(std::move(*opened.file));
      continue;
    }
    log_miss(place, opened.error);
    if (opened.error == Opened::kInProcfs) {
      why = "a path through /proc would lead to pyext's own files, and not the target's";
    } else if (opened.error == EACCES || opened.error == EPERM) {
      if (has_file(place)) why = no_right_of(limits);
    } else if (opened.error == EMFILE || opened.error == ENFILE) {
      why = "too many files are open; `ulimit -n` allows more";
    }
  }
  return why;
}

std::string TargetFiles::open_each(const std::string& path, std::vector<File>& files) {
  std::string why = open_places(places(path), files);
  if (files.empty() && why.empty() && is_out_of_sight(path))
    why = "the target has another root folder, with no such file";
  return why;
}

std::vector<File> TargetFiles::open_all(const std::string& path) {
  std::vector<File> files;
  const std::string why = open_each(path, files);
  if (files.empty() && !why.empty()) refused_[why].insert(path);
  return files;
}

std::optional<File> TargetFiles::open(const std::string& path) {
  std::vector<File> files = open_all(path);
  if (files.empty()) return std::nullopt;
  return std::move(files.front());
}

std::optional<File> TargetFiles::open_moved(const std::string& path) {
  const auto place = moved_files() ? moved_files()->best_match(path) : std::nullopt;
  if (!place) return std::nullopt;
  std::vector<File> files;
  if (const std::string why = open_places({*place}, files); !why.empty())
    refused_[why].insert(place->name);
  return files.empty() ? std::nullopt : std::optional(std::move(files.front()));
}

std::vector<File> TargetFiles::open_moved_debug_files(const std::string& build_id) {
  std::vector<File> files;
  if (moved_files()) open_places(moved_files()->with_build_id(build_id), files);
  // The library itself has that build id too.
  std::erase_if(files, std::not_fn(is_debug_file));
  return files;
}

File TargetFiles::open_module(const Module& module, Bytes loaded_page) {
  const auto loaded = HeaderPage::parse(loaded_page);
  const auto fits = [&](const File& file) { return !loaded || is_build_of(file, *loaded); };
  std::vector<File> files = loaded ? open_loaded(module) : std::vector<File>();
  std::string why;
  const auto look_further = [&](const auto& open_more) {
    if (std::ranges::any_of(files, fits)) return;
    if (std::string refusal = open_more(); !refusal.empty()) why = std::move(refusal);
  };
  look_further([&] { return open_each(module.path, files); });
  if (MovedFiles* moved = loaded ? moved_files() : nullptr) {
    const std::string path(without_deleted_mark(module.path));
    look_further([&] { return open_places(moved->named_like(path), files); });
    look_further([&] { return open_places(moved->with_build_id(loaded->hex_build_id()), files); });
  }
  if (const auto found = std::ranges::find_if(files, fits); found != files.end())
    return std::move(*found);
  for (const File& file : files)
    log::debug("the file {} is not the build of {} that was loaded", file.path(),
               base_name(module.path));
  if (loaded && files.empty()) {
    for (const Place& place : places(module.path))
      log::debug("looked for {} at {}, and found no readable file", base_name(module.path),
                 place.name);
  }
  if (!files.empty()) throw Error("the file is another build than the one that was loaded");
  if (why.empty()) throw Error("the file is missing or cannot be read");
  if (loaded) refused_[why].insert(module.path);
  throw Error("the file was not read, as {}", why);
}

std::optional<User> TargetFiles::user() {
  const std::vector<User> all = users();
  const auto found = std::ranges::find_if(all, has_fewer_rights);
  return found == all.end() ? std::nullopt : std::optional(*found);
}

std::string TargetFiles::why_refused(const std::string& path) const {
  for (const auto& [why, paths] : refused_) {
    if (paths.contains(path)) return why;
  }
  return "";
}

std::vector<std::string> TargetFiles::notes() const {
  std::vector<std::string> notes;
  for (const auto& [why, paths] : refused_) {
    std::vector<std::string> listed(paths.begin(), paths.end());
    if (listed.size() > kMostPathsInNote) {
      listed.resize(kMostPathsInNote);
      listed.push_back(count_of(paths.size() - kMostPathsInNote, "more file"));
    }
    notes.push_back(fmt::format("pyext did not read {}, as {}.", list_of(listed), why));
  }
  return notes;
}

User owner_of(const std::string& path) {
  struct stat status{};
  return ::stat(path.c_str(), &status) == 0 ? user_with_id(status.st_uid) : User();
}

}  // namespace pyext
