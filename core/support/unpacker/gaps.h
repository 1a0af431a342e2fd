#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "support/unpack.h"

// Two things that the command-line tools do and libarchive, up to 3.8, does not.
namespace pyext {

// libarchive refuses a zstd window above 128 MiB, as `zstd --long=31` makes for large cores, and
// has no option for it. Returns such a stream unpacked, and null for any other.
ReadBlock unpack_long_zstd(ReadBlock& input);

// libarchive does not verify gzip's checksum, so a flipped bit would give wrong values silently.
class GzipChecksum {
 public:
  void add_packed(std::string_view block);
  void add_unpacked(std::string_view block);
  // Call it at the end. Several gzip files joined into one always pass, as libarchive does not tell
  // where each of them ends.
  bool matches() const;

 private:
  std::string tail_;  // the last packed bytes
  int headers_ = 0;
  uint32_t checksum_ = 0;
  uint32_t size_ = 0;  // modulo 2^32, as gzip stores it
};

}  // namespace pyext
