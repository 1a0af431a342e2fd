#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "apps/rebuild/plan.h"
#include "support/file.h"

namespace pyext::rebuild {

// A library or program that pyext has put its own in the place of.
struct Replacement {
  std::string path;
  std::string backup;  // a name in the store
  Sources holds;
  // The size and CRC-32 of each file that pyext has put there. One with others is the build's own.
  std::vector<std::pair<uint64_t, uint64_t>> stamps;

  bool is_in_place() const;
};

// BUILD_DIR/.pyext-debuginfo, which holds the originals and the record of them. Only one pyext has
// it at a time. All failures throw an Error.
class Store {
 public:
  // Unless it is to `change`, it makes nothing.
  Store(const std::filesystem::path& build, bool change);

  const std::filesystem::path& folder() const { return folder_; }
  std::filesystem::path work() const { return folder_ / "work"; }
  // Those that a later build has not overwritten.
  const std::vector<Replacement>& replacements() const { return replacements_; }
  Sources sources() const;
  // What the build itself made at this path.
  std::string original_of(const std::string& path) const;

  struct Change {
    std::string path;
    std::string content;  // the file to copy there
    Sources holds;
  };
  // Makes these the replacements, and puts back the originals of all others. If it fails or is
  // killed, each file is whole, and the record still leads to each original.
  void commit(const std::vector<Change>& changes);

 private:
  void load();
  void save() const;

  std::filesystem::path folder_;
  Descriptor lock_;
  std::vector<Replacement> replacements_;
};

}  // namespace pyext::rebuild
