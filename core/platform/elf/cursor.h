#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>
#include <string_view>
#include <type_traits>

#include "support/error.h"

namespace pyext {

using Bytes = std::span<const std::byte>;

inline Bytes bytes_of(std::string_view text) {
  return std::as_bytes(std::span(text));
}

inline std::string_view text_of(Bytes bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

// Reads untrusted bytes in order. A read past the end throws an Error that names `what`.
class Cursor {
 public:
  Cursor(Bytes bytes, std::string_view what) : bytes_(bytes), what_(what) {}

  bool at_end() const { return position_ == bytes_.size(); }
  size_t remaining() const { return bytes_.size() - position_; }

  Bytes take(uint64_t count) {
    if (count > remaining()) throw Error("{} is cut short at byte {}", what_, position_);
    const Bytes taken = bytes_.subspan(position_, count);
    position_ += count;
    return taken;
  }

  template <class T>
  T read() {
    static_assert(std::is_trivially_copyable_v<T>);
    T value{};
    std::memcpy(&value, take(sizeof(T)).data(), sizeof(T));
    return value;
  }

  // Text up to a NUL, which is consumed too.
  std::string_view read_string() {
    const size_t length = text_of(bytes_.subspan(position_)).find('\0');
    const std::string_view text = text_of(take(length));
    take(1);
    return text;
  }

  // The last padding may be missing.
  void align(size_t multiple) {
    position_ = std::min(bytes_.size(), (position_ + multiple - 1) / multiple * multiple);
  }

 private:
  Bytes bytes_;
  std::string_view what_;
  size_t position_ = 0;
};

}  // namespace pyext
