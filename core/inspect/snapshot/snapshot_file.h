#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "inspect/report/stack_json_reader.h"
#include "inspect/snapshot/saved_process.h"
#include "support/blocks.h"

// The file of a snapshot: a tar archive, compressed with zstd. See docs/snapshot-format.md.
namespace pyext::snapshot {

inline constexpr int kSnapshotFormat = 1;

struct Snapshot {
  std::vector<SavedProcess> processes;
  std::vector<UnreadableProcess> unreadable;
  bool is_job = false;  // its processes were reported together, and grouped
  double hang_seconds = 0;
  std::shared_ptr<SharedParts> shared;  // for the reports that were read back
};

// For its owner alone, and whole or not at all. Returns its size, or throws an Error.
uint64_t write_snapshot(const Snapshot& snapshot, const std::string& path);

// Nothing if the file is something else, such as a core. Throws an Error that names the cause if it
// is a snapshot that cannot be read.
std::optional<Snapshot> read_snapshot(const std::string& path);

// Judges by its first bytes alone.
bool starts_as_snapshot(const File& file);

// The members of the archive.
struct SnapshotMembers {
  std::string manifest;
  std::string report;
  std::string data;
};
// Throws an Error that completes "it is damaged:".
Snapshot parse_snapshot(const SnapshotMembers& members);

// Whether a stream is one of the members other than the report.
bool is_private_member(ReadBlock& content);

}  // namespace pyext::snapshot
