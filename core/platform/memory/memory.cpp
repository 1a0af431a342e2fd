#include "platform/memory/memory.h"

#include <algorithm>
#include <cstring>

#include "platform/memory/omitted_reads.h"
#include "support/interrupt.h"

namespace pyext {
namespace {

constexpr size_t kMaxCachedPages = 4096;
constexpr size_t kLargestCachedRead = size_t{16} << 10;

// What a core omits is never cached, so that each read of it is recorded.
bool read_uncached(MemorySource& source, Address address, std::span<std::byte> out) {
  for (size_t done = 0;;) {
    done += source.read(address + done, out.subspan(done));
    if (done == out.size()) return true;
    const size_t count = source.read_omitted(address + done, out.subspan(done));
    if (count == 0) return false;
    OmittedReads::record(source.omitted_file(address + done));
    done += count;
  }
}

}  // namespace

const Page* Memory::copy_of_page(Address start) {
  Page* content = pool_.take();
  if (source_->read(start, *content) == kPageBytes) return content;
  pool_.give_back_last();
  return nullptr;
}

const Page* Memory::page(Address start) {
  if (const RecentPage& last = recent(start); last.content && last.start == start)
    return last.content;
  auto found = pages_.find(start);
  if (found == pages_.end()) {
    check_interrupt();
    if (pages_.size() >= kMaxCachedPages) forget();
    const Page* lent = source_->lend_page(start);
    found = pages_.emplace(start, lent ? lent : copy_of_page(start)).first;
  }
  if (found->second) recent(start) = {start, found->second};
  return found->second;
}

Memory& Memory::device() {
  if (!device_) device_ = std::make_unique<Memory>(*source_);
  device_->is_device_ = true;
  return *device_;
}

bool Memory::try_read(Address address, std::span<std::byte> out) {
  if (is_device_) return source_->read_device(address, out);
  if (is_exact_ || out.size() > kLargestCachedRead) return read_uncached(*source_, address, out);
  while (!out.empty()) {
    const size_t offset = address.value() % kPageBytes;
    const size_t count = std::min(out.size(), kPageBytes - offset);
    const Page* content = page(address - offset);
    // The last page of a file, or of a core that was cut short, is there only in part.
    if (!content) return read_uncached(*source_, address, out);
    std::memcpy(out.data(), content->data() + offset, count);
    address = address + count;
    out = out.subspan(count);
  }
  return true;
}

void Memory::read(Address address, std::span<std::byte> out) {
  if (try_read(address, out)) return;
  if (const std::string file = is_device_ ? "" : source_->omitted_file(address); !file.empty())
    throw ReadError(address, fmt::format("it is not in the core, and {} cannot supply it", file));
  if (source_->is_unsaved(address)) throw UnsavedError(address);
  throw ReadError(address, address.value() < kPageBytes ? "a null pointer" : "no memory there");
}

std::vector<Address> Memory::words(AddressRange range, size_t limit) {
  const size_t count =
      range.end > range.start ? static_cast<size_t>(range.end - range.start) / sizeof(Address) : 0;
  std::vector<Address> found(std::min(count, limit));
  if (!try_read(range.start, std::as_writable_bytes(std::span(found)))) found.clear();
  return found;
}

std::string Memory::read_string(Address address, size_t limit) {
  std::string text;
  while (text.size() < limit) {
    const auto character = read<char>(address + text.size());
    if (character == '\0') break;
    text += character;
  }
  return text;
}

void Memory::forget() {
  pages_.clear();
  pool_.reset();
  recent_ = {};
}

void Memory::switch_to(MemorySource& source) {
  source_ = &source;
  is_exact_ = source.wants_exact_reads();
  forget();
  if (device_) device_->switch_to(source);
}

}  // namespace pyext
