#pragma once

#include <array>
#include <cstring>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <unordered_map>
#include <vector>

#include "platform/memory/address.h"
#include "platform/memory/memory_source.h"
#include "platform/memory/page_pool.h"
#include "support/error.h"

namespace pyext {

// Memory that is not there, or does not hold what it should.
class ReadError : public Error {
 public:
  ReadError(Address address, std::string_view why)
      : Error("<unreadable at {}: {}>", hex(address), why), address_(address) {}
  Address address() const { return address_; }

 private:
  Address address_;
};

// The memory was there, and a snapshot lacks it. Nothing may be concluded from that.
class UnsavedError final : public ReadError {
 public:
  explicit UnsavedError(Address address) : ReadError(address, "not saved") {}
};

// Typed reads of a target through a page cache of bounded size. The cache knows nothing of the
// target running on: call forget() then.
class Memory {
 public:
  explicit Memory(MemorySource& source) : source_(&source), is_exact_(source.wants_exact_reads()) {}

  // The same for a GPU's memory, with no cache.
  Memory& device();
  bool has_device() { return source_->has_device_memory(); }

  bool try_read(Address address, std::span<std::byte> out);
  // This and all other reads without "try" throw ReadError.
  void read(Address address, std::span<std::byte> out);

  template <class T>
  std::optional<T> try_read(Address address) {
    T value{};
    if (!read_recent(address, value) && !try_read(address, bytes_of_value(value)))
      return std::nullopt;
    return value;
  }

  // The same, for a caller that concludes something from missing memory. Throws an UnsavedError.
  template <class T>
  std::optional<T> probe(Address address) {
    const std::optional<T> value = try_read<T>(address);
    if (!value && source_->is_unsaved(address)) throw UnsavedError(address);
    return value;
  }

  template <class T>
  T read(Address address) {
    T value{};
    if (!read_recent(address, value)) read(address, bytes_of_value(value));
    return value;
  }

  template <class Owner, class T>
  T read(Remote<Owner> owner, Field<Owner, T> field) {
    if (!field) throw ReadError(owner, "this version has no such field");
    return read<T>(field.in(owner));
  }

  template <class Owner>
  uint32_t read(Remote<Owner> owner, BitField<Owner> bits) {
    const auto word = read<uint32_t>(owner + (uint64_t{bits.first_bit} / 32 * 4));
    return (word >> (bits.first_bit % 32)) & ((1U << bits.width) - 1);
  }

  // The caller bounds `count`.
  template <class T>
  std::vector<T> read_array(Address address, size_t count) {
    std::vector<T> values(count);
    read(address, std::as_writable_bytes(std::span(values)));
    return values;
  }

  // Whether a core has left out what was there, and no file supplies it.
  bool is_omitted(Address address) {
    return !try_read<char>(address) && !source_->omitted_file(address).empty();
  }

  // The words of a range, at most `limit`. None if it cannot be read whole.
  std::vector<Address> words(AddressRange range, size_t limit);

  // A C string, cut at `limit` bytes.
  std::string read_string(Address address, size_t limit);

  void forget();
  // Forgets the cached pages, and reads from `source` from now on.
  void switch_to(MemorySource& source);

 private:
  struct RecentPage {
    Address start;
    const Page* content = nullptr;
  };

  RecentPage& recent(Address address) {
    return recent_[address.value() / kPageBytes % recent_.size()];
  }

  // Most reads end here, and need no call.
  template <class T>
  bool read_recent(Address address, T& value) {
    const RecentPage& page = recent(address);
    const uint64_t offset = address.value() - page.start.value();
    if (!page.content || sizeof(T) > kPageBytes || offset > kPageBytes - sizeof(T)) return false;
    std::memcpy(bytes_of_value(value).data(), page.content->data() + offset, sizeof(T));
    return true;
  }

  template <class T>
  static std::span<std::byte> bytes_of_value(T& value) {
    static_assert(std::is_trivially_copyable_v<T>);
    return std::as_writable_bytes(std::span(&value, 1));
  }

  // These two give null if the page cannot be read whole.
  const Page* copy_of_page(Address start);
  const Page* page(Address start);

  MemorySource* source_;
  bool is_exact_;
  bool is_device_ = false;
  std::unique_ptr<Memory> device_;
  PagePool pool_;
  std::unordered_map<Address, const Page*> pages_;
  std::array<RecentPage, 256> recent_{};
};

}  // namespace pyext
