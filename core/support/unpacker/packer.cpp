// The writing half of the plugin behind support/unpack.h.

#include <archive.h>
#include <archive_entry.h>
#include <zstd.h>

#include <ctime>
#include <exception>
#include <memory>

#include "support/unpack.h"

namespace pyext {
namespace {

using WriteBlock = std::function<void(std::string_view)>;

// libarchive's own zstd filter writes no checksum before 3.7.
class Compressor {
 public:
  explicit Compressor(const WriteBlock& write) : write_(write) {
    ZSTD_CCtx_setParameter(context_.get(), ZSTD_c_compressionLevel, 1);
    ZSTD_CCtx_setParameter(context_.get(), ZSTD_c_checksumFlag, 1);
  }

  void add(std::string_view block, ZSTD_EndDirective mode) {
    ZSTD_inBuffer in{block.data(), block.size(), 0};
    for (bool is_done = false; !is_done;) {
      ZSTD_outBuffer out{buffer_.data(), buffer_.size(), 0};
      const size_t left = ZSTD_compressStream2(context_.get(), &out, &in, mode);
      if (ZSTD_isError(left)) throw std::runtime_error(ZSTD_getErrorName(left));
      write_({buffer_.data(), out.pos});
      is_done = mode == ZSTD_e_end ? left == 0 : in.pos == in.size;
    }
  }

 private:
  const WriteBlock& write_;
  std::unique_ptr<ZSTD_CCtx, decltype(&ZSTD_freeCCtx)> context_{ZSTD_createCCtx(), ZSTD_freeCCtx};
  std::string buffer_ = std::string(ZSTD_CStreamOutSize(), '\0');
};

class Writer {
 public:
  explicit Writer(const WriteBlock& write) : compressor_(write) {
    archive_write_set_format_pax_restricted(archive_.get());
    check(archive_write_open(archive_.get(), this, nullptr, write_output, nullptr));
  }
  Writer(const Writer&) = delete;
  Writer& operator=(const Writer&) = delete;
  // Otherwise libarchive would pad an unfinished file to its full size.
  ~Writer() { archive_write_fail(archive_.get()); }

  void add(const FileToPack& file) {
    const std::unique_ptr<archive_entry, decltype(&archive_entry_free)> entry(archive_entry_new(),
                                                                              archive_entry_free);
    la_int64_t size = 0;
    for (const std::string_view piece : file.content) size += std::ssize(piece);
    archive_entry_set_pathname(entry.get(), file.name.c_str());
    archive_entry_set_mode(entry.get(), AE_IFREG | 0600);
    archive_entry_set_mtime(entry.get(), std::time(nullptr), 0);
    archive_entry_set_size(entry.get(), size);
    check(archive_write_header(archive_.get(), entry.get()));
    for (const std::string_view piece : file.content)
      check(archive_write_data(archive_.get(), piece.data(), piece.size()));
  }

  void finish() {
    check(archive_write_close(archive_.get()));
    compressor_.add({}, ZSTD_e_end);
  }

 private:
  // An exception must not cross C code.
  static la_ssize_t write_output(archive* /*handle*/, void* context, const void* data,
                                 size_t size) {
    auto* self = static_cast<Writer*>(context);
    try {
      self->compressor_.add({static_cast<const char*>(data), size}, ZSTD_e_continue);
      return static_cast<la_ssize_t>(size);
    } catch (...) {
      self->failure_ = std::current_exception();
      return -1;
    }
  }

  void check(la_ssize_t status) const {
    if (failure_) std::rethrow_exception(failure_);
    if (status >= 0) return;
    const char* reason = archive_error_string(archive_.get());
    throw std::runtime_error(reason ? reason : "libarchive cannot write the archive");
  }

  Compressor compressor_;
  std::exception_ptr failure_;
  std::unique_ptr<archive, decltype(&archive_write_free)> archive_{archive_write_new(),
                                                                   archive_write_free};
};

}  // namespace
}  // namespace pyext

extern "C" [[gnu::visibility("default")]] void pyext_pack(
    const std::vector<pyext::FileToPack>& files, const pyext::WriteBlock& write) {
  pyext::Writer writer(write);
  for (const pyext::FileToPack& file : files) writer.add(file);
  writer.finish();
}
