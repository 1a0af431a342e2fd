#pragma once

#include <fmt/format.h>

#include <compare>
#include <cstdint>
#include <functional>
#include <string>

namespace pyext {

// A place in the target's memory. It cannot be dereferenced: read it through Memory.
class Address {
 public:
  constexpr Address() = default;
  constexpr explicit Address(uint64_t value) : value_(value) {}

  constexpr uint64_t value() const { return value_; }
  constexpr explicit operator bool() const { return value_ != 0; }
  constexpr Address operator+(uint64_t bytes) const { return Address(value_ + bytes); }
  constexpr Address operator-(uint64_t bytes) const { return Address(value_ - bytes); }
  constexpr int64_t operator-(Address other) const {
    return static_cast<int64_t>(value_ - other.value_);
  }
  bool operator==(const Address&) const = default;
  std::strong_ordering operator<=>(const Address&) const = default;

 private:
  uint64_t value_ = 0;
};

// The size of a pointer in the target.
constexpr uint64_t kWord = sizeof(Address);

// The address of a T in the target. It has the size of a pointer, so it can be read as one.
template <class T>
class Remote : public Address {
 public:
  constexpr Remote() = default;
  constexpr explicit Remote(Address address) : Address(address) {}
};

struct AddressRange {
  Address start;
  Address end;
  bool contains(Address address) const { return start <= address && address < end; }
};

// Where a T lies within an Owner. Offsets come from generated layouts, and a field that a version
// lacks is false.
template <class Owner, class T>
struct Field {
  static constexpr int32_t kAbsent = INT32_MIN;
  int32_t offset = kAbsent;

  explicit operator bool() const { return offset != kAbsent; }
  Remote<T> in(Remote<Owner> owner) const {
    return Remote<T>(owner + static_cast<uint64_t>(int64_t{offset}));
  }
};

// A bit-field, counted from the first bit of its Owner.
template <class Owner>
struct BitField {
  uint32_t first_bit = 0;
  uint32_t width = 0;
};

// "0x7f3a".
inline std::string hex(Address address) {
  return fmt::format("{:#x}", address.value());
}

}  // namespace pyext

template <>
struct std::hash<pyext::Address> {
  size_t operator()(pyext::Address address) const noexcept { return address.value(); }
};
