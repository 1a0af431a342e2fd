#pragma once

#include <map>

#include "inspect/target/file_search.h"
#include "inspect/target/packed_core.h"
#include "inspect/target/target.h"
#include "inspect/target/target_files.h"
#include "platform/linux/core_notes.h"

namespace pyext {

// A core file of the kernel or of gcore. It is read piece by piece, whatever its size.
class CoreFile : public Target {
 public:
  // Throws an Error that says what the file is, if it is no core.
  CoreFile(const std::string& path, FileSearch search);

  ProcessInfo info() override;
  const Architecture& architecture() override { return *notes_.architecture; }
  size_t read(Address address, std::span<std::byte> out) override;
  std::string omitted_file(Address address) override;
  size_t read_omitted(Address address, std::span<std::byte> out) override;
  std::vector<Module> modules() override { return modules_; }
  TargetFiles& files() override { return *files_; }
  std::optional<Crash> crash() override { return notes_.crash; }
  // As the core names it. Throws an Error if it does not.
  std::string program_path() const;
  // How many bytes of the process's memory it has.
  uint64_t memory_size() const;
  std::vector<Thread> threads() override;
  Registers registers(int tid) override;

 private:
  // Memory whose content was written to the core.
  struct Segment {
    AddressRange range;
    uint64_t offset = 0;
  };

  struct ModulePart {
    AddressRange range;
    const Module* module = nullptr;
  };

  struct MappedFile {
    std::optional<File> file;
    // A library's code and constants: the only memory for which a file is as good as the core.
    std::vector<AddressRange> constant;
  };

  CoreFile(const std::string& path, Unpacked content, FileSearch search);

  void read_segments();
  size_t read_some(Address address, std::span<std::byte> out);
  const Mapping* omitted_mapping(Address address) const;
  const Module* module_of(const Mapping& mapping) const;
  const MappedFile& mapped_file(const Mapping& mapping);
  bool is_constant(const Mapping& mapping, Address address);

  File file_;
  std::unique_ptr<TargetFiles> files_;
  std::vector<Segment> segments_;
  uint64_t expected_size_ = 0;
  CoreNotes notes_;
  std::vector<Module> modules_;
  std::vector<ModulePart> parts_;  // in address order
  std::map<Address, MappedFile> mapped_files_;
};

}  // namespace pyext
