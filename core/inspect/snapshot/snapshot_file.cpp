#include "inspect/snapshot/snapshot_file.h"

#include <sys/stat.h>

#include <cerrno>

#include "inspect/report/json.h"
#include "inspect/report/json_fields.h"
#include "inspect/report/stack_json.h"
#include "inspect/snapshot/manifest.h"
#include "platform/linux/memory_limits.h"
#include "support/log.h"
#include "support/new_file.h"
#include "support/text.h"
#include "support/unpack.h"
#include "support/version.h"

namespace pyext::snapshot {
namespace {

constexpr std::string_view kManifestName = "snapshot.json";
constexpr std::string_view kReportName = "report.json";
constexpr std::string_view kDataName = "data.bin";
constexpr std::string_view kManifestStart = R"({"pyext_snapshot":)";
// It also keeps a target's bytes from being taken for a packed file within the archive.
constexpr std::string_view kDataStart = "pyext snapshot data\n";

// A snapshot from a later release, which is not damaged.
class LaterFormat : public Error {
 public:
  using Error::Error;
};

std::string manifest_of(const Snapshot& snapshot, DataWriter& data) {
  std::string manifest = json::dump({{"pyext_snapshot", kSnapshotFormat},
                                     {"written_by", version_line()},
                                     {"job", snapshot.is_job},
                                     {"hang_seconds", snapshot.hang_seconds}});
  json::add_array(
      manifest, "processes", snapshot.processes,
      [&](std::string& out, const SavedProcess& each) { out += describe_process(each, data); });
  return manifest + "\n";
}

// Before anything else, since a later format may have other members.
void check_format(const json::Node& manifest) {
  const int format = json::required<int>(manifest, "pyext_snapshot");
  if (format < 1) json::reject(manifest, "pyext_snapshot");
  if (format == kSnapshotFormat) return;
  throw LaterFormat("it has format {}, and this pyext reads only format {}. Install {} or later.",
                    format, kSnapshotFormat, shortened(json::text_at(manifest, "written_by"), 40));
}

class MemberReader {
 public:
  explicit MemberReader(const std::string& path) : path_(path) {}

  bool is_snapshot() const { return folder_.has_value(); }
  const SnapshotMembers& members() const { return members_; }

  bool visit(const UnpackedFile& file) {
    const std::string_view name = base_name(file.name);
    const std::string_view folder = directory_name(file.name);
    if (!folder_) {
      if (name != kManifestName) return false;
      folder_ = folder;
    }
    if (name == kManifestName &&
        (folder_ == folder ? !members_.manifest.empty() : !folder_->empty()))
      throw Error(
          "{} is an archive of several snapshots. Extract one, or give it to `pyext merge`.",
          path_);
    if (folder_ != folder || (name != kManifestName && name != kReportName && name != kDataName))
      return true;
    // A tree of JSON takes many times the size of its text.
    constexpr uint64_t kCostOfJson = 48;
    constexpr uint64_t kCostOfData = 4;
    if (name == kDataName) {
      read_into(members_.data, file.read, kCostOfData);
    } else {
      read_into(name == kReportName ? members_.report : members_.manifest, file.read, kCostOfJson);
    }
    return true;
  }

 private:
  void read_into(std::string& member, const ReadBlock& read, uint64_t cost) {
    if (!member.empty()) throw UnpackError("it has two members of one name");
    for (std::string_view block = read(); !block.empty(); block = read()) {
      if (block.size() * cost > room_)
        throw Error("{} unpacks to more than this machine has free memory for.", path_);
      room_ -= block.size() * cost;
      member += block;
    }
  }

  const std::string& path_;
  uint64_t room_ = free_memory();
  std::optional<std::string> folder_;  // of the manifest: the snapshot may be in another archive
  SnapshotMembers members_;
};

}  // namespace

uint64_t write_snapshot(const Snapshot& snapshot, const std::string& path) {
  NewFile file(path, true);
  if (is_mount_point(file.real_path()) && ::chmod(path.c_str(), 0600) != 0)
    throw Error("cannot make {} private: {}. Mount its folder instead.", path, errno_text(errno));
  DataWriter data;
  data.add(kDataStart);
  const std::string manifest = manifest_of(snapshot, data);
  std::vector<ProcessStacks> stacks;
  stacks.reserve(snapshot.processes.size());
  for (const SavedProcess& each : snapshot.processes) stacks.push_back(each.report.stacks);
  const std::string report = stacks_as_json(stacks, snapshot.unreadable, snapshot.hang_seconds);
  uint64_t size = 0;
  pack({{std::string(kManifestName), {manifest}},
        {std::string(kReportName), {report}},
        {std::string(kDataName), data.pieces()}},
       [&](std::string_view block) {
         check_interrupt();
         file.write(block);
         size += block.size();
       });
  file.commit();
  return size;
}

Snapshot parse_snapshot(const SnapshotMembers& members) {
  json::Tree manifest_tree;
  const json::Node& manifest = manifest_tree.parse(members.manifest);
  check_format(manifest);
  if (members.report.empty() || members.data.empty())
    throw Error("it lacks {}", members.report.empty() ? kReportName : kDataName);
  Snapshot snapshot{.is_job = json::flag_at(manifest, "job"),
                    .hang_seconds = json::required<double>(manifest, "hang_seconds"),
                    .shared = std::make_shared<SharedParts>()};
  uint64_t room = members.data.size();
  for (const json::Node& each : json::array_at(manifest, "processes"))
    snapshot.processes.push_back(process_of_manifest(each, members.data, room));

  json::Tree report_tree;
  const json::Node& report = report_tree.parse(members.report);
  size_t count = 0;
  for (const json::Node& each : json::array_at(report, "processes")) {
    if (count++ < snapshot.processes.size())
      snapshot.processes[count - 1].report.stacks = process_from_json(each, *snapshot.shared);
  }
  if (count != snapshot.processes.size())
    throw Error("{} and {} do not list the same processes", kManifestName, kReportName);
  for (const json::Node& each : json::array_at(report, "unreadable"))
    snapshot.unreadable.push_back(unreadable_from_json(each));
  return snapshot;
}

std::optional<Snapshot> read_snapshot(const std::string& path) {
  const std::optional<File> file = File::try_open(path);
  if (!file || file->size() == 0 || file->read_all(SELFMAG) == ELFMAG) return std::nullopt;
  MemberReader reader(path);
  try {
    unpack(blocks_of(file->descriptor()), std::bind_front(&MemberReader::visit, &reader));
  } catch (const UnpackError& error) {
    if (reader.is_snapshot())
      throw Error("the snapshot {} is cut short or damaged ({}). Copy it again.", path,
                  error.what());
    log::debug("cannot tell whether {} is a snapshot: {}", path, error.what());
  }
  if (!reader.is_snapshot()) return std::nullopt;
  try {
    return parse_snapshot(reader.members());
  } catch (const LaterFormat& error) {
    throw Error("cannot open the snapshot {}: {}", path, error.what());
  } catch (const Error& error) {
    throw Error("the snapshot {} is damaged: {}. Copy it again, or save a new one.", path,
                error.what());
  }
}

bool starts_as_snapshot(const File& file) {
  bool is_snapshot = false;
  try {
    unpack(blocks_of(file.descriptor()), [&](const UnpackedFile& first) {
      is_snapshot = first.name == kManifestName;
      return false;
    });
  } catch (const UnpackError& error) {
    log::debug("cannot tell whether {} is a snapshot: {}", file.path(), error.what());
  }
  return is_snapshot;
}

bool is_private_member(ReadBlock& content) {
  const std::string start = peek(content, kDataStart.size());
  return start.starts_with(kManifestStart) || start.starts_with(kDataStart);
}

}  // namespace pyext::snapshot
