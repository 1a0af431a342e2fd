#pragma once

#include <functional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include "support/blocks.h"

// Reads compressed files and archives as a stream, with libarchive:
//
//   unpack(input, [](const UnpackedFile& file) {
//     for (auto block = file.read(); !block.empty(); block = file.read()) use(block);
//     return true;
//   });
//
// libarchive depends on libxml2 and more, which take longer to load than a dump takes to run. So
// the work is done by a plugin, support/unpacker/, that is loaded by the first call of unpack().
namespace pyext {

// The packed data is cut short or damaged. All blocks before the damage have been returned.
class UnpackError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

struct UnpackedFile {
  std::string name;     // its path in an archive; empty if it is in none
  std::string packing;  // the outermost one, such as "gzip" or "zip"; empty if it was not packed
  ReadBlock read;
};

// Returns whether to go on to the next file.
using VisitFile = std::function<bool(const UnpackedFile&)>;

inline constexpr std::string_view kKnownPackings = "gzip, zstd, xz, bzip2, lz4, tar and zip";

// Visits each regular file of an archive, or the content of a compressed file, or else the input as
// it is. Throws an UnpackError for damaged data, and passes on what `input` and `visit` throw.
void unpack(const ReadBlock& input, const VisitFile& visit);

struct FileToPack {
  std::string name;
  std::vector<std::string_view> content;  // in pieces
};

// Writes a tar archive that is compressed with zstd and has a checksum. Passes on what `write`
// throws.
void pack(const std::vector<FileToPack>& files, const std::function<void(std::string_view)>& write);

// Reads a file or a pipe from its current position. The result throws an Error if a read fails.
ReadBlock blocks_of(int descriptor);

}  // namespace pyext
