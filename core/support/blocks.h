#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <utility>

namespace pyext {

// Returns the next block of a stream, which is valid until the next call. Empty at the end.
using ReadBlock = std::function<std::string_view()>;

// Returns the first `count` bytes of a stream or more, or all of a shorter stream. `stream` is
// changed so that it gives those bytes again.
inline std::string peek(ReadBlock& stream, size_t count) {
  std::string start;
  bool ended = false;
  while (start.size() < count && !ended) {
    const std::string_view block = stream();
    start += block;
    ended = block.empty();
  }
  stream = [start, ended, rest = std::move(stream), replayed = false]() mutable {
    if (!std::exchange(replayed, true)) return std::string_view(start);
    return ended ? std::string_view() : rest();
  };
  return start;
}

}  // namespace pyext
