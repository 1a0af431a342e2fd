#include "inspect/symbols/jit_objects.h"

#include <map>
#include <unordered_set>

#include "inspect/target/target_files.h"
#include "platform/arch/placed_object.h"
#include "platform/memory/ranges.h"
#include "support/interrupt.h"
#include "support/log.h"

namespace pyext {
namespace {

constexpr std::string_view kJitDescriptor = "__jit_debug_descriptor";

// As gdb's manual defines them, in "JIT Declarations".
struct JitDescriptor {
  uint32_t version = 0;
  uint32_t action = 0;
  Address relevant_entry;
  Address first_entry;
};
struct JitEntry {
  Address next;
  Address previous;
  Address image;
  uint64_t size = 0;
};

// Null for a library that has none.
struct JitDescriptors {
  std::map<const Library*, Address> by_library;
};

Address find_jit_descriptor(Library& library) {
  if (const auto exported = library.find_exported(kJitDescriptor)) return *exported;
  const Binary& binary = *library.binary();
  const auto local = binary.answers().ask("symbol", kJitDescriptor, [&] {
    return SymbolTable(binary.elf(), SHT_SYMTAB).find(kJitDescriptor);
  });
  return local ? library.load_address(local->value) : Address();
}

}  // namespace

const JitObjects::Object* JitObjects::at(Address pc) {
  if (!std::exchange(listed_, true)) read_lists();
  const Code* code = find_holder(code_, pc, &Code::range);
  if (!code) return nullptr;
  Object& object = objects_[code->object];
  const auto size = static_cast<uint64_t>(object.image.end - object.image.start);
  if (!std::exchange(object.was_read, true) && size <= bytes_left_) {
    bytes_left_ -= size;
    try {
      auto image = process_.memory().read_array<std::byte>(object.image.start, size);
      link_placed_object(image);
      object.binary = std::make_shared<Binary>(ElfFile("a JIT's object", std::move(image)),
                                               process_.target().files().user());
    } catch (const Error& error) {
      log::failure("read a JIT's object", error);
    }
  }
  return object.binary ? &object : nullptr;
}

void JitObjects::read_lists() {
  auto& descriptors = process_.lasting<JitDescriptors>().by_library;
  for (Library& library : process_.libraries().all()) {
    check_interrupt();
    if (!library.is_loaded() || !library.binary()) continue;
    const auto [entry, is_new] = descriptors.try_emplace(&library);
    if (is_new) entry->second = find_jit_descriptor(library);
    if (entry->second) read_list(entry->second);
  }
  std::ranges::sort(code_, {}, [](const Code& code) { return code.range.start; });
}

void JitObjects::read_list(Address descriptor) {
  constexpr size_t kMostObjects = 100'000;
  const auto head = process_.memory().try_read<JitDescriptor>(descriptor);
  if (!head || head->version != 1) return;
  std::unordered_set<Address> seen;
  for (Address at = head->first_entry;
       at && seen.size() < kMostObjects && seen.insert(at).second;) {
    const auto entry = process_.memory().try_read<JitEntry>(at);
    if (!entry) break;
    if (entry->size <= bytes_left_) add_object({entry->image, entry->image + entry->size});
    at = entry->next;
  }
  log::debug("the JIT's list at {} has {} objects", hex(descriptor), seen.size());
}

// Only the table of sections is read for now.
void JitObjects::add_object(AddressRange image) {
  Memory& memory = process_.memory();
  const auto header = memory.try_read<Elf64_Ehdr>(image.start);
  if (!header || header->e_shentsize != sizeof(Elf64_Shdr) || header->e_shnum > sections_left_)
    return;
  sections_left_ -= header->e_shnum;
  std::vector<Elf64_Shdr> sections(header->e_shnum);
  if (!memory.try_read(image.start + header->e_shoff, std::as_writable_bytes(std::span(sections))))
    return;
  for (const Elf64_Shdr& section : sections) {
    const Address start(section.sh_addr);
    if ((section.sh_flags & SHF_EXECINSTR) != 0 && start && section.sh_size > 0)
      code_.push_back({{start, start + section.sh_size}, objects_.size()});
  }
  objects_.push_back({.image = image});
}

}  // namespace pyext
