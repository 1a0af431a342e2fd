#pragma once

// The JSON that describes the processes of a snapshot: see docs/snapshot-format.md.

#include <string>
#include <vector>

#include "inspect/report/json_tree.h"
#include "inspect/snapshot/saved_process.h"

namespace pyext::snapshot {

// The member data.bin, in pieces. The manifest refers to its bytes by offset and size.
class DataWriter {
 public:
  // Returns the offset. The bytes must last as long as this object.
  uint64_t add(std::string_view bytes) {
    pieces_.push_back(bytes);
    return std::exchange(size_, size_ + bytes.size());
  }
  const std::vector<std::string_view>& pieces() const { return pieces_; }

 private:
  std::vector<std::string_view> pieces_;
  uint64_t size_ = 0;
};

// One item of "processes". It has all but the stacks of the report.
std::string describe_process(const SavedProcess& process, DataWriter& data);

// The inverse. It takes the bytes that it copies out of `data` off `room`, so that they cannot be
// multiplied. Throws an Error that names a key whose value does not fit.
SavedProcess process_of_manifest(const json::Node& object, std::string_view data, uint64_t& room);

}  // namespace pyext::snapshot
