#include "inspect/symbols/libraries.h"

#include <array>
#include <unordered_set>
#include <utility>

#include "inspect/symbols/loaded_image.h"
#include "inspect/target/target_files.h"
#include "platform/elf/header_page.h"
#include "platform/memory/ranges.h"
#include "platform/runtime/c_runtime.h"
#include "support/log.h"
#include "support/text.h"

namespace pyext {

std::shared_ptr<Binary> Library::open_saved() {
  const SavedLibrary* saved = target_->saved_library(module_.range.start);
  if (!saved) throw Error("it was not saved");
  problem_ = saved->problem;
  if (saved->headers.empty()) throw Error("it could not be read");
  return std::make_shared<Binary>(ElfFile(module_.path, saved->headers),
                                  target_->answers().with_table(saved->answers));
}

std::shared_ptr<Binary> Library::open() {
  if (target_->answers().is_saved()) return open_saved();
  MemorySource& memory = target_->unrecorded();
  if (module_.path == kVdsoName) {
    constexpr int64_t kLargestVdso = 1 << 20;
    std::vector<std::byte> image(static_cast<size_t>(
        std::clamp<int64_t>(module_.range.end - module_.range.start, 0, kLargestVdso)));
    // A debugger may know only where the vDSO starts, and reads all or nothing.
    size_t size = 0;
    while (size + kHeaderPageSize <= image.size() &&
           memory.read(module_.range.start + size,
                       std::span(image).subspan(size, kHeaderPageSize)) == kHeaderPageSize) {
      size += kHeaderPageSize;
    }
    image.resize(size);
    return std::make_shared<Binary>(ElfFile(module_.path, std::move(image)));
  }
  std::array<std::byte, kHeaderPageSize> page{};
  const Bytes loaded = std::span(page).first(memory.read(module_.range.start, page));
  if (!loaded.empty() && !text_of(loaded).starts_with(ELFMAG)) throw Error("it is no ELF file");
  TargetFiles& files = target_->files();
  try {
    return cache_->open(files.open_module(module_, loaded), files.user());
  } catch (const Error& error) {
    if (!is_loaded() || !HeaderPage::parse(loaded)) throw;
    problem_ = error.what();
    log::debug("rejected {}: {}; will read it from memory", module_.path, problem_);
  }
  return std::make_shared<Binary>(
      elf_from_memory(memory, module_.range.start, module_.path, *room_for_images_), files.user());
}

Binary* Library::binary() {
  if (binary_ || !problem_.empty()) return binary_.get();
  try {
    binary_ = open();
    if (target_->answers().is_recording()) binary_->answers().start_recording();
    bias_ = module_.range.start.value() - binary_->elf().link_base();
    if (module_.path != kVdsoName && binary_->elf().is_cut_short())
      log::debug("{} is cut short: it has only {} bytes", module_.path,
                 binary_->elf().bytes().size());
  } catch (const Error& error) {
    if (problem_.empty()) problem_ = error.what();
    log::debug("rejected {}: {}", module_.path, error.what());
  }
  return binary_.get();
}

Binary* Library::binary_with_debug_file() {
  Binary* opened = binary();
  if (opened) opened->look_for_debug_file(std::string(path()), target_->files());
  return opened;
}

std::optional<Address> Library::find_exported(std::string_view symbol) {
  const auto found = binary() ? binary_->find_exported(symbol) : std::nullopt;
  if (!found) return std::nullopt;
  return load_address(found->value);
}

std::optional<Address> Library::find(std::string_view symbol) {
  if (const auto exported = find_exported(symbol)) return exported;
  const auto found = binary_with_debug_file() ? binary_->find(symbol) : std::nullopt;
  if (!found) return std::nullopt;
  return load_address(found->value);
}

bool Library::is_entry_code(Address address) {
  return binary() && binary_->elf().is_program() &&
         link_address(address) - binary_->elf().header().e_entry <
             target_->architecture().abi().entry_code_size;
}

bool Library::is_c_runtime() const {
  return is_c_runtime_file(name());
}

bool Library::is_mapped_as(const Module& module) const {
  return range().start == module.range.start && range().end == module.range.end &&
         path() == without_deleted_mark(module.path) && module_.first.inode == module.first.inode &&
         module_.first.device == module.first.device && module_.in_one_piece == module.in_one_piece;
}

Libraries::Libraries(Target& target, BinaryCache& cache) : target_(&target), cache_(cache) {
  add_new_modules();
}

void Libraries::add_new_modules() {
  std::vector<Library*> current;
  for (Module& module : target_->modules()) {
    const auto known =
        std::ranges::lower_bound(by_address_, module.range.start, {},
                                 [](const Library* each) { return each->range().start; });
    if (known != by_address_.end() && (*known)->is_mapped_as(module)) {
      // Its file may have been deleted meanwhile, and other files mapped between its segments.
      if ((*known)->module_.path != module.path) (*known)->module_.path = module.path;
      (*known)->module_.holes = std::move(module.holes);
      current.push_back(*known);
    } else {
      current.push_back(
          &libraries_.emplace_back(*target_, cache_, room_for_images_, std::move(module)));
    }
  }
  by_address_ = std::move(current);
  parts_.clear();
  for (Library* library : by_address_) {
    for (const AddressRange part : library->module_.parts()) parts_.push_back({part, library});
  }
  std::ranges::sort(parts_, {}, [](const Part& part) { return part.range.start; });
}

bool Libraries::refresh(Target& target) {
  target_ = &target;
  may_be_stale_ = false;
  std::erase_if(by_address_, [](const Library* library) {
    return library->binary_ && library->binary_->elf().has_changed();
  });
  add_new_modules();
  const std::unordered_set<const Library*> present(by_address_.begin(), by_address_.end());
  const auto is_gone = [&](const Library& library) { return !present.contains(&library); };
  const bool open_one_is_gone = std::ranges::any_of(
      libraries_, [&](const Library& library) { return library.binary_ && is_gone(library); });
  libraries_.remove_if(is_gone);
  libraries_.sort(
      [](const Library& a, const Library& b) { return a.range().start < b.range().start; });
  for (Library& library : libraries_) {
    library.target_ = &target;
    if (!library.binary_) library.problem_.clear();
  }
  return open_one_is_gone;
}

void Libraries::start_over(Target& target) {
  by_address_.clear();
  parts_.clear();
  libraries_.clear();
  room_for_images_ = kRoomForImages;
  refresh(target);
}

Library* Libraries::named(std::string_view prefix) {
  for (Library* library : by_address_) {
    if (library->is_loaded() && library->name().starts_with(prefix)) return library;
  }
  return nullptr;
}

Library* Libraries::at(Address address) {
  const Part* found = find_holder(parts_, address, &Part::range);
  if (found || !std::exchange(may_be_stale_, false)) return found ? found->library : nullptr;
  add_new_modules();
  return at(address);
}

}  // namespace pyext
