#include "support/unpacker/gaps.h"

#include <zlib.h>
#include <zstd.h>
#include <zstd_errors.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <memory>

namespace pyext {
namespace {

constexpr size_t kLongestZstdHeader = 18;
constexpr int kLargestZstdWindowLog = 31;

// The fixed parts of a gzip file (RFC 1952).
constexpr std::string_view kGzipMagic = "\x1f\x8b\x08";
constexpr size_t kGzipHeaderSize = 10;
constexpr size_t kGzipTrailerSize = 8;

// The magic bytes alone occur by chance once in 16 MiB, so the other fields must fit too.
bool is_gzip_header(std::string_view bytes) {
  if (bytes.size() < kGzipHeaderSize) return false;
  const auto flags = static_cast<uint8_t>(bytes[3]);
  const auto level = static_cast<uint8_t>(bytes[8]);
  const auto system = static_cast<uint8_t>(bytes[9]);
  return flags < 32 && (level == 0 || level == 2 || level == 4) && (system < 20 || system == 255);
}

}  // namespace

ReadBlock unpack_long_zstd(ReadBlock& input) {
  const std::string start = peek(input, kLongestZstdHeader);
  const std::shared_ptr<ZSTD_DCtx> context(::ZSTD_createDCtx(), ::ZSTD_freeDCtx);
  ZSTD_inBuffer header{start.data(), std::min(start.size(), kLongestZstdHeader), 0};
  ZSTD_outBuffer nowhere{};
  if (::ZSTD_getErrorCode(::ZSTD_decompressStream(context.get(), &nowhere, &header)) !=
      ZSTD_error_frameParameter_windowTooLarge) {
    return nullptr;
  }
  ::ZSTD_DCtx_reset(context.get(), ZSTD_reset_session_only);
  ::ZSTD_DCtx_setParameter(context.get(), ZSTD_d_windowLogMax, kLargestZstdWindowLog);
  return [context, &input, in = ZSTD_inBuffer{}, in_frame = true,
          buffer = std::string(::ZSTD_DStreamOutSize(), '\0')]() mutable {
    ZSTD_outBuffer out{buffer.data(), buffer.size(), 0};
    while (out.pos == 0) {
      if (in.pos == in.size) {
        const std::string_view block = input();
        if (block.empty() && !in_frame) break;
        in = {block.data(), block.size(), 0};
      }
      const size_t status = ::ZSTD_decompressStream(context.get(), &out, &in);
      if (::ZSTD_isError(status) != 0) throw UnpackError(::ZSTD_getErrorName(status));
      if (in.size == 0 && out.pos == 0) throw UnpackError("truncated zstd input");
      in_frame = status != 0;
    }
    return std::string_view(buffer.data(), out.pos);
  };
}

void GzipChecksum::add_packed(std::string_view block) {
  tail_ += block;
  for (size_t at = tail_.find(kGzipMagic); at != std::string::npos && headers_ < 2;
       at = tail_.find(kGzipMagic, at + 1)) {
    if (is_gzip_header(std::string_view(tail_).substr(at))) ++headers_;
  }
  // What is kept is too short to be counted again.
  tail_.erase(0, tail_.size() - std::min(tail_.size(), kGzipHeaderSize - 1));
}

void GzipChecksum::add_unpacked(std::string_view block) {
  if (block.empty()) return;  // zlib takes a null pointer as a request to start over.
  checksum_ = static_cast<uint32_t>(
      ::crc32_z(checksum_, reinterpret_cast<const Bytef*>(block.data()), block.size()));
  size_ += static_cast<uint32_t>(block.size());
}

bool GzipChecksum::matches() const {
  if (tail_.size() < kGzipTrailerSize) return false;
  std::array<uint32_t, 2> trailer{};
  std::memcpy(trailer.data(), &tail_[tail_.size() - kGzipTrailerSize], kGzipTrailerSize);
  return trailer[1] == size_ ? trailer[0] == checksum_ : headers_ > 1;
}

}  // namespace pyext
