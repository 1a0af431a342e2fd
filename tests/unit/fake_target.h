#pragma once

#include <algorithm>
#include <cstring>
#include <vector>

#include "inspect/target/target.h"
#include "inspect/target/target_files.h"

namespace pyext {

// A target that is one block of memory.
class FakeTarget final : public Target {
 public:
  static constexpr Address kStart{0x10000};

  explicit FakeTarget(size_t size = 0x4000) : bytes_(size) {}

  template <class T>
  void write(Address address, const T& value) {
    std::memcpy(&bytes_.at(static_cast<size_t>(address - kStart)), &value, sizeof value);
  }

  void write_bytes(Address address, std::string_view bytes) {
    for (size_t i = 0; i < bytes.size(); ++i) write(address + i, bytes[i]);
  }

  template <class Owner, class T, class Value>
  void write(Remote<Owner> owner, Field<Owner, T> field, Value value) {
    write(field.in(owner), T(value));
  }

  size_t read(Address address, std::span<std::byte> out) override {
    if (address < kStart || address >= kStart + bytes_.size()) return 0;
    const auto rest = std::span(bytes_).subspan(static_cast<size_t>(address - kStart));
    const size_t count = std::min(rest.size(), out.size());
    std::ranges::copy(rest.first(count), out.begin());
    return count;
  }

  ProcessInfo info() override { return {}; }
  std::vector<Module> modules() override { return {}; }
  TargetFiles& files() override { return *files_; }
  std::optional<Crash> crash() override { return std::nullopt; }
  std::vector<Thread> threads() override { return {}; }
  Registers registers(int /*tid*/) override { return {}; }

 private:
  std::vector<std::byte> bytes_;
  std::unique_ptr<TargetFiles> files_ = files_by_search();
};

}  // namespace pyext
