#pragma once

#include <list>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "inspect/symbols/binary.h"
#include "inspect/target/target.h"

namespace pyext {

// A module of the target, with its file, which is opened at first use.
class Library {
 public:
  Library(Target& target, BinaryCache& cache, uint64_t& room_for_images, Module module)
      : target_(&target),
        cache_(&cache),
        room_for_images_(&room_for_images),
        module_(std::move(module)) {}

  std::string_view path() const { return without_deleted_mark(module_.path); }
  std::string_view name() const { return base_name(path()); }
  AddressRange range() const { return module_.range; }
  // Mapped as a loader does it, so that its variables are there to be read.
  bool is_loaded() const { return !module_.in_one_piece; }

  // From its file, or else from what the target's memory has of that. Null if neither will do.
  Binary* binary();
  // The same, joined to its separate debug file if it has one.
  Binary* binary_with_debug_file();
  // The same, but null if nothing has asked for it yet.
  const Binary* opened_binary() const { return binary_.get(); }
  bool has_file() { return binary() && problem_.empty(); }
  // Whether at least its exported symbols can be read.
  bool has_symbols() { return binary() && (has_file() || binary_->elf().section(".dynsym")); }
  // Why its file cannot be used; empty if it can. This needs binary() to have been called.
  const std::string& problem() const { return problem_; }

  // These two need binary() to have succeeded.
  uint64_t link_address(Address address) const { return address.value() - bias_; }
  Address load_address(uint64_t address) const { return Address(address + bias_); }

  std::optional<Address> find_exported(std::string_view symbol);
  std::optional<Address> find(std::string_view symbol);

  // Within _start, to which older toolchains give neither a size nor unwind information.
  bool is_entry_code(Address address);

  // The C library, its loader, its thread library, or the vDSO.
  bool is_c_runtime() const;

 private:
  friend class Libraries;

  bool is_mapped_as(const Module& module) const;
  std::shared_ptr<Binary> open();
  std::shared_ptr<Binary> open_saved();

  Target* target_;
  BinaryCache* cache_;
  uint64_t* room_for_images_;
  Module module_;
  std::shared_ptr<Binary> binary_;
  std::string problem_;
  uint64_t bias_ = 0;
};

// The modules of a target. A Library stays at its address in memory until refresh() drops it.
class Libraries {
 public:
  Libraries(Target& target, BinaryCache& cache);
  Libraries(const Libraries&) = delete;
  Libraries& operator=(const Libraries&) = delete;

  // Null if no file is mapped there.
  Library* at(Address address);
  // The first that is loaded and whose file name starts so; null if there is none.
  Library* named(std::string_view prefix);
  std::list<Library>& all() { return libraries_; }

  // Where the highest of them ends.
  Address end() const { return parts_.empty() ? Address() : parts_.back().range.end; }

  // The target may have loaded more since the list was made, so the next miss looks again.
  void expect_more() { may_be_stale_ = true; }

  // Lists the modules of `target` anew, at a later stop of the same process. A library that is
  // still mapped from the same file keeps all that is known about it, and one that could not be
  // opened is tried again. Returns whether a library that had been opened is gone.
  bool refresh(Target& target);
  // The same for a target that may be another process: no library is kept.
  void start_over(Target& target);

 private:
  // For all copies from memory together. A large library needs some tens of megabytes.
  static constexpr uint64_t kRoomForImages = uint64_t{256} << 20;

  struct Part {
    AddressRange range;
    Library* library = nullptr;
  };

  void add_new_modules();

  Target* target_;
  BinaryCache& cache_;
  uint64_t room_for_images_ = kRoomForImages;
  std::list<Library> libraries_;
  std::vector<Library*> by_address_;
  std::vector<Part> parts_;  // of all those, in address order
  bool may_be_stale_ = false;
};

}  // namespace pyext
