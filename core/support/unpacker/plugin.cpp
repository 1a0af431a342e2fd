// The plugin behind support/unpack.h. This folder alone links with libarchive.

#include <archive.h>
#include <archive_entry.h>

#include <algorithm>
#include <array>
#include <exception>
#include <memory>

#include "support/unpack.h"
#include "support/unpacker/gaps.h"

namespace pyext {
namespace {

// Enough for compressed files in a tar file in a zip file. An archive can contain itself.
constexpr int kDeepestNesting = 4;

using Support = int (*)(archive*);
constexpr std::array<Support, 5> kCompressions{
    archive_read_support_filter_gzip, archive_read_support_filter_zstd,
    archive_read_support_filter_xz, archive_read_support_filter_bzip2,
    archive_read_support_filter_lz4};
constexpr std::array<Support, 2> kArchives{archive_read_support_format_tar,
                                           archive_read_support_format_zip_streamable};

// One libarchive reader. Input of any other form comes out unchanged, as a single "raw" entry.
class Reader {
 public:
  Reader(ReadBlock input, const auto& forms) : input_(std::move(input)) {
    for (const Support support : forms) support(handle());
    archive_read_support_format_empty(handle());
    archive_read_support_format_raw(handle());
    check(archive_read_open(handle(), this, nullptr, read_input, nullptr));
  }
  Reader(const Reader&) = delete;
  Reader& operator=(const Reader&) = delete;

  archive* handle() const { return archive_.get(); }

  // Null after the last one.
  archive_entry* next_entry() {
    archive_entry* entry = nullptr;
    position_ = data_offset_ = 0;
    data_ = {};
    // A name that the locale cannot spell gives a warning, which says nothing of the content.
    const int status = archive_read_next_header(handle(), &entry);
    entry_ended_ = check(status == ARCHIVE_WARN ? ARCHIVE_OK : status) == ARCHIVE_EOF;
    return entry_ended_ ? nullptr : entry;
  }

  std::string_view read() {
    static const std::string kZeros(size_t{1} << 16, '\0');
    while (position_ >= data_offset_ && data_.empty() && !entry_ended_) {
      const void* data = nullptr;
      size_t size = 0;
      const int status = archive_read_data_block(handle(), &data, &size, &data_offset_);
      entry_ended_ = check(status) == ARCHIVE_EOF;
      if (!entry_ended_) data_ = {static_cast<const char*>(data), size};
    }
    // `tar --sparse` leaves out the holes of a core.
    const std::string_view block =
        position_ < data_offset_
            ? std::string_view(kZeros).substr(0, static_cast<size_t>(data_offset_ - position_))
            : std::exchange(data_, {});
    position_ += std::ssize(block);
    return block;
  }

 private:
  // An exception must not cross C code. libarchive sees the end of its input instead, so it first
  // hands over what it has.
  static la_ssize_t read_input(archive* /*handle*/, void* context, const void** data) {
    auto* self = static_cast<Reader*>(context);
    try {
      const std::string_view block = self->input_failure_ ? "" : self->input_();
      *data = block.data();
      return std::ssize(block);
    } catch (...) {
      self->input_failure_ = std::current_exception();
      return 0;
    }
  }

  int check(int status) const {
    if (status == ARCHIVE_OK) return status;
    if (input_failure_) std::rethrow_exception(input_failure_);
    if (status == ARCHIVE_EOF) return status;
    const char* reason = archive_error_string(handle());
    throw UnpackError(reason ? reason : "truncated or damaged input");
  }

  ReadBlock input_;
  std::exception_ptr input_failure_;
  std::unique_ptr<archive, Support> archive_{archive_read_new(), archive_read_free};
  std::string_view data_;  // not yet returned
  la_int64_t data_offset_ = 0;
  la_int64_t position_ = 0;
  bool entry_ended_ = false;
};

bool walk(UnpackedFile file, const VisitFile& visit, int depth);

bool walk_archive(UnpackedFile file, const VisitFile& visit, int depth) {
  Reader reader(file.read, kArchives);
  const ReadBlock read_entry = [&] { return reader.read(); };
  archive_entry* entry = reader.next_entry();
  const int format = archive_format(reader.handle()) & ARCHIVE_FORMAT_BASE_MASK;
  if (!entry || format == ARCHIVE_FORMAT_RAW) return visit({file.name, file.packing, read_entry});
  if (depth == kDeepestNesting) throw UnpackError("its archives are nested too deeply");
  if (file.packing.empty()) file.packing = format == ARCHIVE_FORMAT_ZIP ? "zip" : "tar";
  for (; entry; entry = reader.next_entry()) {
    if (archive_entry_filetype(entry) != AE_IFREG || archive_entry_hardlink(entry)) continue;
    const char* path = archive_entry_pathname(entry);
    const std::string name = path ? path : "a file";
    // macOS adds such a file for each file's attributes.
    if (name.substr(name.rfind('/') + 1).starts_with("._")) continue;
    const std::string whole_name = file.name.empty() ? name : file.name + "/" + name;
    if (!walk({whole_name, file.packing, read_entry}, visit, depth + 1)) return false;
  }
  // The checksum of a compressed archive comes after its last entry.
  constexpr size_t kMostPadding = size_t{1} << 24;
  peek(file.read, kMostPadding);
  return true;
}

// Compression and archives get a reader each, so that the checksum sees the bytes between them.
bool walk(UnpackedFile file, const VisitFile& visit, int depth) {
  const ReadBlock long_zstd = unpack_long_zstd(file.read);
  const ReadBlock& input = long_zstd ? long_zstd : file.read;
  GzipChecksum checksum;
  bool is_gzip = true;  // until the reader has seen the first bytes
  Reader reader(
      [&] {
        const std::string_view block = input();
        if (is_gzip) checksum.add_packed(block);
        return block;
      },
      kCompressions);
  reader.next_entry();
  const int filters = archive_filter_count(reader.handle()) - 1;  // The last one is the input.
  is_gzip = filters == 1 && archive_filter_code(reader.handle(), 0) == ARCHIVE_FILTER_GZIP;
  if (file.packing.empty() && (long_zstd || filters > 0))
    file.packing = long_zstd ? "zstd" : archive_filter_name(reader.handle(), filters - 1);

  const ReadBlock content = [&] {
    const std::string_view block = reader.read();
    if (!is_gzip) return block;
    checksum.add_unpacked(block);
    if (block.empty() && !checksum.matches()) throw UnpackError("gzip's checksum does not match");
    return block;
  };
  return walk_archive({file.name, file.packing, content}, visit, depth);
}

}  // namespace
}  // namespace pyext

extern "C" [[gnu::visibility("default")]] void pyext_unpack(const pyext::ReadBlock& input,
                                                            const pyext::VisitFile& visit) {
  pyext::walk({"", "", [&] { return input(); }}, visit, 0);
}
