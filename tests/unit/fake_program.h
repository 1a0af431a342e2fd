#pragma once

#include <dlfcn.h>
#include <link.h>

#include <bit>
#include <cstring>
#include <map>

#include "inspect/target/target.h"
#include "inspect/target/target_files.h"
#include "own_memory.h"

namespace pyext {

// A made-up process for unit tests. The test writes its memory, and gives it threads and libraries:
//
//   FakeProgram program;
//   program.load("libc.so.6");
//   program.add_thread(7, {{"rip", symbol("getpid").value()}, {"rsp", kStack.value()}});
//   program.write(kStack, return_address);
//
// The libraries are those of the test's own process, at their real addresses, so that they have
// real symbols and unwind information. What a test writes covers the real memory and never changes
// it.
class FakeProgram final : public Target {
 public:
  static constexpr int kPid = 7;
  // Nothing is mapped near these addresses until a test writes there.
  static constexpr Address kCode{0x100000};
  static constexpr Address kData{0x200000};
  static constexpr Address kStack{0x300000};

  explicit FakeProgram(const Architecture& architecture = x86_64_architecture())
      : architecture_(architecture) {}

  static Address symbol(const char* name) { return address_of(::dlsym(RTLD_DEFAULT, name)); }

  void write_bytes(Address address, std::string_view bytes) {
    for (size_t i = 0; i < bytes.size(); ++i) {
      const uint64_t offset = (address + i).value() % kPageSize;
      const auto [page, is_new] = pages_.try_emplace(address + i - offset);
      if (is_new) own_memory_.read(page->first, page->second);
      page->second.at(offset) = static_cast<std::byte>(bytes[i]);
    }
  }

  template <class T>
  void write(Address address, const T& value) {
    write_bytes(address, text_of(std::as_bytes(std::span(&value, 1))));
  }

  void add_thread(int tid, const std::map<std::string, uint64_t>& registers) {
    threads_[tid] = registers;
  }
  const std::map<std::string, uint64_t>& registers_by_name(int tid) const {
    return threads_.at(tid);
  }
  void set_crash(const Crash& crash) { crash_ = crash; }

  // Maps one of the test's own libraries. A different `inode` stands for a rebuilt file.
  void load(std::string_view name, uint64_t inode = 1) {
    unload(name);
    for (Mapping& each : parse_proc_maps(read_file("/proc/self/maps").value_or(""))) {
      each.inode = inode;
      // pyext maps the files that it reads too, but the loader does not know those mappings.
      Dl_info loaded{};
      if (base_name(each.path).starts_with(name) &&
          ::dladdr(std::bit_cast<void*>(each.range.start.value()), &loaded) != 0) {
        mappings_.push_back(each);
      }
    }
    std::ranges::sort(mappings_, {}, [](const Mapping& each) { return each.range.start; });
    publish_link_map();
  }

  void unload(std::string_view name) {
    std::erase_if(mappings_,
                  [&](const Mapping& each) { return base_name(each.path).starts_with(name); });
    publish_link_map();
  }

  const std::vector<Mapping>& mappings() const { return mappings_; }

  size_t read(Address address, std::span<std::byte> out) override {
    size_t done = 0;
    while (done < out.size()) {
      const uint64_t offset = (address + done).value() % kPageSize;
      const auto part = out.subspan(done, std::min(out.size() - done, kPageSize - offset));
      if (const auto page = pages_.find(address + done - offset); page != pages_.end()) {
        std::memcpy(part.data(), &page->second.at(offset), part.size());
      } else if (own_memory_.read(address + done, part) != part.size()) {
        break;
      }
      done += part.size();
    }
    return done;
  }

  ProcessInfo info() override { return {kPid}; }
  std::string identity() override { return "fake"; }
  const Architecture& architecture() override { return architecture_; }
  std::vector<Module> modules() override { return group_modules(mappings_); }
  TargetFiles& files() override { return *files_; }
  std::optional<Crash> crash() override { return crash_; }
  Registers registers(int tid) override {
    return Registers::from_names(architecture_, threads_.at(tid));
  }
  std::vector<Thread> threads() override {
    std::vector<Thread> all;
    all.reserve(threads_.size());
    for (const auto& [tid, registers] : threads_) all.push_back({tid});
    return all;
  }

 private:
  static constexpr uint64_t kPageSize = 4096;
  static constexpr Address kLinkMap{0x400000};

  // As the loader does. pyext finds the list only if "ld-" is among the libraries.
  void publish_link_map() {
    Address place = kLinkMap;
    Address link_to_it = symbol("_r_debug") + offsetof(r_debug, r_map);
    for (const Module& module : modules()) {
      const Address name = place + sizeof(link_map);
      write(link_to_it, place);
      write(place + offsetof(link_map, l_name), name);
      write(place + offsetof(link_map, l_ld), module.range.start);
      write_bytes(name, module.path + '\0');
      link_to_it = place + offsetof(link_map, l_next);
      place = place + kPageSize;
    }
    write(link_to_it, Address());
  }

  const Architecture& architecture_;
  OwnMemory own_memory_;
  std::map<Address, std::array<std::byte, kPageSize>> pages_;
  std::map<int, std::map<std::string, uint64_t>> threads_;
  std::vector<Mapping> mappings_;
  std::optional<Crash> crash_;
  std::unique_ptr<TargetFiles> files_ = files_by_search();
};

}  // namespace pyext
