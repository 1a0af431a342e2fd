#include "inspect/symbols/memory_search.h"

#include <algorithm>
#include <cstring>

namespace pyext {

std::vector<Address> find_text(Process& process, AddressRange range, std::string_view text,
                               size_t limit) {
  constexpr uint64_t kBlock = 64 << 10;
  constexpr uint64_t kPage = 4096;
  std::vector<Address> found;
  std::string block(kBlock + text.size(), '\0');
  for (Address at = range.start; at < range.end && found.size() < limit;) {
    // This bypasses the cache of pages, which a search would only fill.
    const size_t wanted = std::min(block.size(), static_cast<size_t>(range.end - at));
    const size_t got =
        process.target().read(at, std::as_writable_bytes(std::span(block.data(), wanted)));
    for (size_t from = 0; from < got && found.size() < limit; ++from) {
      // Several times as fast as string_view::find.
      const void* match = ::memmem(&block[from], got - from, text.data(), text.size());
      if (!match) break;
      from = static_cast<size_t>(static_cast<const char*>(match) - block.data());
      if (from < kBlock) found.push_back(at + from);
    }
    at = got >= kBlock ? at + kBlock : Address((((at.value() + got) / kPage) + 1) * kPage);
  }
  return found;
}

AddressRange line_around(Memory& memory, Address address, size_t limit) {
  const auto is_text = [&](Address at) {
    const uint8_t byte = memory.try_read<uint8_t>(at).value_or(0);
    return byte >= ' ' && byte < 0xf5;
  };
  AddressRange line{address, address};
  while (line.start + limit > address && is_text(line.start - 1)) line.start = line.start - 1;
  while (line.end < address + limit && is_text(line.end)) line.end = line.end + 1;
  return line;
}

std::string read_text(Memory& memory, AddressRange range) {
  std::string text(static_cast<size_t>(range.end - range.start), '\0');
  memory.read(range.start, std::as_writable_bytes(std::span(text)));
  return text;
}

}  // namespace pyext
