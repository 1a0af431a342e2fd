#include "apps/rebuild/record.h"

#include <fcntl.h>
#include <sys/file.h>
#include <zlib.h>

#include <algorithm>

#include "inspect/report/json.h"
#include "support/error.h"
#include "support/log.h"
#include "support/new_file.h"

namespace pyext::rebuild {
namespace {

namespace fs = std::filesystem;
using json::Json;

constexpr int kRecordFormat = 1;

std::pair<uint64_t, uint64_t> stamp_of(const std::string& path) {
  const auto file = File::try_open(path);
  std::vector<unsigned char> buffer(size_t{1} << 20);
  uint64_t size = 0;
  uLong sum = 0;
  while (const size_t count =
             file ? file->read(size, std::as_writable_bytes(std::span(buffer))) : 0) {
    sum = ::crc32_z(sum, buffer.data(), count);
    size += count;
  }
  return {size, sum};
}

void copy_with_time(const fs::path& from, const fs::path& to) {
  fs::remove(to);
  fs::copy_file(from, to);
  fs::last_write_time(to, fs::last_write_time(from));
}

// A copy beside its destination, so that one rename puts it there. A running program keeps the old
// file.
class Staged {
 public:
  Staged(const fs::path& content, std::string destination)
      : destination_(std::move(destination)), path_(destination_ + ".pyext-new") {
    try {
      copy_with_time(content, path_);
    } catch (const fs::filesystem_error&) {
      discard();
      throw;
    }
  }
  ~Staged() { discard(); }
  Staged(const Staged&) = delete;
  Staged& operator=(const Staged&) = delete;

  const std::string& path() const { return path_; }
  void put() const { fs::rename(path_, destination_); }

 private:
  void discard() const {
    std::error_code ignored;
    fs::remove(path_, ignored);
  }

  std::string destination_;
  std::string path_;
};

}  // namespace

bool Replacement::is_in_place() const {
  return std::ranges::count(stamps, stamp_of(path)) > 0;
}

Store::Store(const fs::path& build, bool change) : folder_(build / ".pyext-debuginfo") {
  if (change) {
    lock_ = Descriptor(::open(build.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
    if (::flock(lock_.get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
      throw Error("another pyext is rebuilding in {}. Wait for it to end.", build.string());
    }
  }
  load();
}

void Store::load() {
  const std::string path = folder_ / "record.json";
  const auto text = read_file(path);
  if (!text) return;
  try {
    const Json record = Json::parse(*text);
    if (record.at("format") != kRecordFormat)
      throw Error("{} was written by a newer pyext. Use that one.", path);
    for (const Json& entry : record.at("replacements")) {
      Replacement each{entry.at("path"),
                       std::string(base_name(entry.at("backup").get<std::string>()))};
      for (const auto& [source, mode] : entry.at("sources").items()) {
        each.holds[source] = mode == "lineinfo" ? Mode::kLineInfo : Mode::kFull;
      }
      entry.at("stamps").get_to(each.stamps);
      if (each.is_in_place()) replacements_.push_back(std::move(each));
    }
  } catch (const Json::exception& error) {
    log::failure("parse the rebuild record", error);
    throw Error(
        "{} is damaged. The originals are beside it; put them back or link again, and delete that "
        "folder.",
        path);
  }
}

void Store::save() const {
  Json entries = Json::array();
  for (const Replacement& each : replacements_) {
    Json sources = Json::object();
    for (const auto& [source, mode] : each.holds)
      sources[source] = mode == Mode::kFull ? "full" : "lineinfo";
    entries.push_back({{"path", each.path},
                       {"backup", each.backup},
                       {"sources", sources},
                       {"stamps", each.stamps}});
  }
  replace_file(folder_ / "record.json",
               Json{{"format", kRecordFormat}, {"replacements", entries}}.dump(1) + "\n");
}

Sources Store::sources() const {
  Sources all;
  for (const Replacement& each : replacements_) all.insert(each.holds.begin(), each.holds.end());
  return all;
}

std::string Store::original_of(const std::string& path) const {
  const auto found = std::ranges::find(replacements_, path, &Replacement::path);
  return found == replacements_.end() ? path : (folder_ / found->backup).string();
}

void Store::commit(const std::vector<Change>& changes) try {
  std::vector<std::unique_ptr<Staged>> staged;
  for (const Change& change : changes) {
    auto entry = std::ranges::find(replacements_, change.path, &Replacement::path);
    if (entry == replacements_.end()) {
      const std::string backup =
          fmt::format("{:016x}-{}", std::hash<std::string>()(change.path), base_name(change.path));
      copy_with_time(change.path, folder_ / backup);
      entry = replacements_.insert(entry, {change.path, backup});
    }
    entry->holds = change.holds;
    entry->stamps.push_back(stamp_of(
        staged.emplace_back(std::make_unique<Staged>(change.content, change.path))->path()));
  }
  const auto is_undone = [&](const Replacement& each) {
    return std::ranges::count(changes, each.path, &Change::path) == 0;
  };
  for (const Replacement& each : replacements_) {
    if (is_undone(each))
      staged.push_back(std::make_unique<Staged>(folder_ / each.backup, each.path));
  }
  if (!changes.empty()) save();
  for (const auto& file : staged) file->put();

  for (const Replacement& each : replacements_) {
    if (is_undone(each)) fs::remove(folder_ / each.backup);
  }
  std::erase_if(replacements_, is_undone);
  if (replacements_.empty()) fs::remove_all(folder_);
} catch (const fs::filesystem_error& error) {
  throw Error("cannot copy {} to {}: {}", error.path1().string(), error.path2().string(),
              error.code().message());
}

}  // namespace pyext::rebuild
