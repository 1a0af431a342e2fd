#include "apps/save/destination.h"

#include <fmt/chrono.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <filesystem>

#include "inspect/heap/survey.h"
#include "inspect/snapshot/without_values.h"
#include "inspect/target/live_process.h"
#include "support/new_file.h"
#include "support/text.h"

namespace pyext::save {
namespace {

bool is_folder(const std::string& path) {
  std::error_code absent;
  return std::filesystem::is_directory(path, absent);
}

std::string new_path_in(const std::string& folder, const snapshot::Snapshot& snapshot) {
  std::string host = host_name();
  std::ranges::replace(host, '/', '_');
  const int pid = snapshot.processes.empty() ? ::getpid() : snapshot.processes.front().info.pid;
  const std::string stem =
      (std::filesystem::path(folder) /
       fmt::format("{}-{}-{:%Y%m%d-%H%M%S}", host, pid, fmt::gmtime(std::time(nullptr))))
          .string();
  std::string path = stem + ".pyext";
  for (int number = 2; ::access(path.c_str(), F_OK) == 0; ++number)
    path = fmt::format("{}-{}.pyext", stem, number);
  return path;
}

}  // namespace

void check_destination(const std::string& path) {
  if (is_folder(path) || path.ends_with('/')) {
    prepare_folder(path);
    return;
  }
  const NewFile trial(path, true);
  const std::optional<File> old = File::try_open(path);
  if (old && old->size() > 0 && !snapshot::starts_as_snapshot(*old))
    throw Error("{} exists, and is no snapshot. Give --save another name, or remove that file.",
                path);
}

void prepare_folder(const std::string& path) {
  const std::filesystem::path whole = (std::filesystem::path(path) / "").parent_path();
  std::error_code ignored;  // mkdir() gives the reason.
  std::filesystem::create_directories(whole.parent_path(), ignored);
  if (::mkdir(path.c_str(), 0700) != 0 && errno != EEXIST)
    throw Error("cannot make the folder {}: {}", path, errno_text(errno));
  if (!is_folder(path)) throw Error("{} is no folder. Here --save takes a folder.", path);
  if (::access(path.c_str(), W_OK | X_OK) != 0)
    throw Error("cannot write in {}: {}", path, errno_text(errno));
}

std::string store(snapshot::Snapshot snapshot, const SaveOptions& options) {
  if (options.without_values) {
    for (snapshot::SavedProcess& each : snapshot.processes) {
      each = report_only(snapshot::without_values(std::move(each.report.stacks)), std::nullopt,
                         "it was saved with --no-values");
    }
  }
  const std::string path =
      is_folder(options.path) ? new_path_in(options.path, snapshot) : options.path;
  const uint64_t size = snapshot::write_snapshot(snapshot, path);
  return fmt::format("the snapshot is in {} ({}).", path, heap::size_text(size));
}

}  // namespace pyext::save
