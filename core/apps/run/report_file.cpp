#include "apps/run/report_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <filesystem>

#include "support/error.h"
#include "support/new_file.h"

namespace pyext::run {
namespace {

bool write_at(int fd, std::string_view text, size_t offset) {
  while (!text.empty()) {
    const ssize_t count = ::pwrite(fd, text.data(), text.size(), static_cast<off_t>(offset));
    if (count <= 0) return false;
    text.remove_prefix(static_cast<size_t>(count));
    offset += static_cast<size_t>(count);
  }
  return true;
}

// Whether `path` is the open file, as pyext left it. The user may have moved or emptied it.
bool is_unchanged(const std::string& path, int fd, size_t size) {
  struct stat named{};
  struct stat open{};
  return ::lstat(path.c_str(), &named) == 0 && ::fstat(fd, &open) == 0 &&
         named.st_dev == open.st_dev && named.st_ino == open.st_ino &&
         std::cmp_equal(open.st_size, size);
}

}  // namespace

// The path is resolved now, since it may name a descriptor that pyext is about to close.
ReportFile::ReportFile(const std::string& path, double hang_seconds)
    : path_(NewFile(path, true).real_path()),
      spare_path_(fmt::format("{}.pyext-{}", path_, ::getpid())),
      in_place_(is_mount_point(path_)),
      hang_seconds_(hang_seconds) {}

void ReportFile::add_crash(const ProcessStacks& process) {
  const std::string json = process_as_json(process);
  crashes_.append(crashes_.size() > kReportStart.size() ? "," : "").append(json);
  crashed_.insert(process.pid);
  dying_.insert(process.pid);
  std::erase_if(snapshot_, [&](const auto& each) { return each.first == process.pid; });
}

void ReportFile::set_snapshot(std::span<const ProcessStacks> processes,
                              std::span<const UnreadableProcess> unreadable) {
  unreadable_.assign(unreadable.begin(), unreadable.end());
  snapshot_.clear();
  job_findings_ = JobFindingsJson(hang_seconds_);
  for (const ProcessStacks& process : processes) {
    if (!(process.crash || process.death ? crashed_ : dying_).contains(process.pid))
      snapshot_.emplace_back(process.pid, process_as_json(process));
    job_findings_.add(process);
  }
}

void ReportFile::save() {
  std::string ending;
  for (const auto& [pid, json] : snapshot_)
    ending.append(crashes_.size() > kReportStart.size() || !ending.empty() ? "," : "").append(json);
  ending += report_ending(unreadable_, job_findings_);
  if (in_place_) {
    update_in_place(ending);
    return;
  }
  try {
    update_spare(ending);
    publish_spare();
  } catch (const Error&) {
    drop_spare();
    throw;
  }
}

void ReportFile::update_spare(const std::string& ending) {
  if (!is_unchanged(spare_path_, spare_.fd.get(), spare_.size)) {
    drop_spare();
    spare_.fd =
        Descriptor(::open(spare_path_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
    if (!spare_.fd) fail(errno);
  }
  append(spare_, ending);
}

void ReportFile::update_in_place(const std::string& ending) {
  if (!is_unchanged(path_, published_.fd.get(), published_.size)) {
    published_ = {Descriptor(::open(path_.c_str(), O_WRONLY | O_CLOEXEC))};
    if (!published_.fd) fail(errno);
  }
  if (const int reason = reserve_room(published_.fd.get(), crashes_.size() + ending.size()))
    fail(reason);
  append(published_, ending);
}

void ReportFile::append(Copy& copy, const std::string& ending) {
  const size_t size = crashes_.size() + ending.size();
  if (!write_at(copy.fd.get(), crashes_.substr(copy.crash_bytes) + ending, copy.crash_bytes) ||
      ::ftruncate(copy.fd.get(), static_cast<off_t>(size)) != 0)
    fail(errno);
  copy.crash_bytes = crashes_.size();
  copy.size = size;
}

// A hard link keeps the older copy through the rename. Unlike RENAME_EXCHANGE, that works on NFS.
// Where there are no hard links, the next save writes a whole new copy.
void ReportFile::publish_spare() {
  const std::string older_path = spare_path_ + ".old";
  const bool kept = is_unchanged(path_, published_.fd.get(), published_.size) &&
                    ::link(path_.c_str(), older_path.c_str()) == 0;
  if (::rename(spare_path_.c_str(), path_.c_str()) != 0) {
    const int reason = errno;
    if (kept) ::unlink(older_path.c_str());
    fail(reason);
  }
  std::swap(published_, spare_);
  if (kept && ::rename(older_path.c_str(), spare_path_.c_str()) == 0) return;
  if (kept) ::unlink(older_path.c_str());
  spare_ = Copy();
}

void ReportFile::drop_spare() {
  if (spare_.fd) ::unlink(spare_path_.c_str());
  spare_ = Copy();
}

void ReportFile::finish() {
  drop_spare();
  if (published_.fd) ::fsync(published_.fd.get());
  published_ = Copy();
}

void ReportFile::fail(int reason) const {
  throw Error("cannot write {}: {}", path_, errno_text(reason));
}

}  // namespace pyext::run
