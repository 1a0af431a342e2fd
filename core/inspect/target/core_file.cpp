#include "inspect/target/core_file.h"

#include <array>
#include <filesystem>

#include "platform/elf/header_page.h"
#include "platform/memory/ranges.h"
#include "support/log.h"
#include "support/text.h"

namespace pyext {
namespace {

constexpr uint64_t kLargestNotes = uint64_t{256} << 20;
constexpr uint64_t kMostSegments = uint64_t{1} << 21;

template <class T>
std::optional<T> read_at(const File& file, uint64_t offset) {
  T value{};
  if (file.read(offset, std::as_writable_bytes(std::span(&value, 1))) != sizeof value) return {};
  return value;
}

Elf64_Ehdr read_core_header(const File& file) {
  const std::string& path = file.path();
  if (file.size() == 0) {
    throw Error("{} is empty, not a core file. Check the free disk space and `ulimit -c`.", path);
  }
  const std::string start = file.read_all(SELFMAG + 1);
  const auto header = read_at<Elf64_Ehdr>(file, 0);
  if (!header || !start.starts_with(ELFMAG)) {
    throw Error(
        "{} is not a core file. Give a dump of the kernel (`ulimit -c unlimited`) or gcore.", path);
  }
  if (header->e_type != ET_CORE) {
    throw Error(
        "{} is a program or library, not a core file. Give only the core: it names its "
        "program.",
        path);
  }
  if (header->e_ident[EI_CLASS] != ELFCLASS64 || header->e_ident[EI_DATA] != ELFDATA2LSB ||
      !find_architecture(header->e_machine)) {
    throw Error("{} is not the core of an x86-64 or aarch64 process. pyext reads only those.",
                path);
  }
  return *header;
}

size_t read_part(const File& file, AddressRange range, uint64_t offset, Address address,
                 std::span<std::byte> out) {
  const auto left = static_cast<uint64_t>(range.end - address);
  return file.read(offset + static_cast<uint64_t>(address - range.start),
                   out.first(std::min(out.size(), left)));
}

// The pages of a library that the loader maps read-only.
std::vector<AddressRange> read_only_pages(const HeaderPage& header, Address start) {
  const auto page_of = [](uint64_t address) { return address - (address % kHeaderPageSize); };
  std::vector<AddressRange> ranges;
  std::optional<uint64_t> base;
  for (const Elf64_Phdr& segment : header.segments) {
    if (segment.p_type != PT_LOAD) continue;
    if (!base) base = page_of(segment.p_vaddr);
    if ((segment.p_flags & PF_W) != 0) continue;
    const uint64_t end = page_of(segment.p_vaddr + segment.p_filesz + kHeaderPageSize - 1);
    ranges.push_back({start + (page_of(segment.p_vaddr) - *base), start + (end - *base)});
  }
  return ranges;
}

}  // namespace

CoreFile::CoreFile(const std::string& path, FileSearch search)
    : CoreFile(path, unpack_core(File::open(path)), std::move(search)) {}

CoreFile::CoreFile(const std::string& path, Unpacked content, FileSearch search)
    : file_(std::move(content.file)) {
  if (content.damaged)
    notes_.damage.emplace_back("it did not unpack cleanly, so what is shown may be wrong");
  read_segments();
  if (notes_.threads.empty()) {
    throw Error("{} is cut short or damaged: it lists no threads. Copy or dump it again.", path);
  }
  if (notes_.pid == 0) notes_.pid = notes_.threads.front().first;

  std::ranges::sort(segments_, {}, [](const Segment& s) { return s.range.start; });
  if (const Segment* vdso = find_holder(segments_, notes_.vdso, &Segment::range)) {
    notes_.mappings.push_back({{notes_.vdso, vdso->range.end}, 0, std::string(kVdsoName)});
  }
  std::ranges::sort(notes_.mappings, {}, [](const Mapping& m) { return m.range.start; });
  modules_ = group_modules(notes_.mappings);
  for (const Module& module : modules_) {
    for (const AddressRange part : module.parts()) parts_.push_back({part, &module});
  }
  std::ranges::sort(parts_, {}, [](const ModulePart& part) { return part.range.start; });

  // The kernel writes a core to the working directory of its process.
  const std::string folder = std::filesystem::path(path).parent_path();
  files_ = files_by_search(std::move(search),
                           {user_with_id(notes_.uid, notes_.gid), user_with_id(file_.owner())},
                           folder.empty() ? "." : folder);
}

// libelf refuses a core that is cut short, which a full disk or a size limit often leaves.
void CoreFile::read_segments() {
  const Elf64_Ehdr header = read_core_header(file_);
  notes_.architecture = find_architecture(header.e_machine);
  uint64_t count = header.e_phnum;
  if (count == PN_XNUM) {
    const auto first_section = read_at<Elf64_Shdr>(file_, header.e_shoff);
    if (first_section) count = first_section->sh_info;
  }
  std::vector<Elf64_Phdr> table(
      std::min({count, kMostSegments, file_.size() / sizeof(Elf64_Phdr)}));
  table.resize(file_.read(header.e_phoff, std::as_writable_bytes(std::span(table))) /
               sizeof(Elf64_Phdr));

  uint64_t notes_left = kLargestNotes;
  for (const Elf64_Phdr& segment : table) {
    if (segment.p_filesz == 0) continue;
    expected_size_ = std::max(expected_size_, segment.p_offset + segment.p_filesz);
    if (segment.p_type == PT_LOAD) {
      const Address start(segment.p_vaddr);
      segments_.push_back({{start, start + segment.p_filesz}, segment.p_offset});
    } else if (segment.p_type == PT_NOTE) {
      std::vector<std::byte> notes(std::min({segment.p_filesz, file_.size(), notes_left}));
      notes_left -= notes.size();
      notes.resize(file_.read(segment.p_offset, notes));
      notes_.add(notes);
    }
  }
}

ProcessInfo CoreFile::info() {
  ProcessInfo info{notes_.pid, std::nullopt, {}, file_.id().modified_ns, notes_.is_forked};
  if (expected_size_ > file_.size()) {
    info.notes.push_back(fmt::format(
        "The core is cut short, to {} of {} bytes, so memory is missing. Check the free disk space "
        "and `ulimit -c`.",
        with_commas(file_.size()), with_commas(expected_size_)));
  }
  if (!notes_.damage.empty()) {
    info.notes.push_back(fmt::format("The core is damaged: {}.", notes_.damage.front()));
  }
  return info;
}

size_t CoreFile::read(Address address, std::span<std::byte> out) {
  size_t done = 0;
  while (done < out.size()) {
    const size_t count = read_some(address + done, out.subspan(done));
    if (count == 0) break;
    done += count;
  }
  return done;
}

size_t CoreFile::read_some(Address address, std::span<std::byte> out) {
  if (const Segment* segment = find_holder(segments_, address, &Segment::range))
    return read_part(file_, segment->range, segment->offset, address, out);
  const Mapping* mapping = omitted_mapping(address);
  return mapping && is_constant(*mapping, address) ? read_omitted(address, out) : 0;
}

const Mapping* CoreFile::omitted_mapping(Address address) const {
  if (find_holder(segments_, address, &Segment::range)) return nullptr;
  return find_holder(notes_.mappings, address, &Mapping::range);
}

std::string CoreFile::omitted_file(Address address) {
  const Mapping* mapping = omitted_mapping(address);
  return mapping && !is_constant(*mapping, address) ? mapping->path : "";
}

size_t CoreFile::read_omitted(Address address, std::span<std::byte> out) {
  const Mapping* mapping = omitted_mapping(address);
  if (!mapping) return 0;
  const std::optional<File>& file = mapped_file(*mapping).file;
  return file ? read_part(*file, mapping->range, mapping->offset, address, out) : 0;
}

const Module* CoreFile::module_of(const Mapping& mapping) const {
  const auto* part = find_holder(parts_, mapping.range.start, &ModulePart::range);
  return part && part->module->path == mapping.path ? part->module : nullptr;
}

bool CoreFile::is_constant(const Mapping& mapping, Address address) {
  const Module* module = module_of(mapping);
  return module && !module->in_one_piece &&
         std::ranges::any_of(mapped_file(mapping).constant,
                             [&](AddressRange range) { return range.contains(address); });
}

const CoreFile::MappedFile& CoreFile::mapped_file(const Mapping& mapping) {
  const Module* holder = module_of(mapping);
  const Module module = holder ? *holder : Module{mapping.path, mapping.range, true, mapping};
  const auto [entry, is_new] = mapped_files_.try_emplace(module.range.start);
  MappedFile& mapped = entry->second;
  if (!is_new) return mapped;

  // The entry is still empty, so this read cannot be answered from the file that it is to check.
  std::array<std::byte, kHeaderPageSize> page{};
  const Bytes loaded = std::span(page).first(read(module.range.start, page));
  auto header = HeaderPage::parse(loaded);
  const bool checked = header.has_value();
  // What is now at the path of a deleted file is another file.
  if (!checked && without_deleted_mark(module.path) != module.path) return mapped;
  try {
    mapped.file = files_->open_module(module, loaded);
  } catch (const Error& error) {
    log::debug("will not read memory from {}: {}", module.path, error.what());
    return mapped;
  }
  // A file can be edited and keep its build id. The time of a copy elsewhere says nothing.
  const bool changed = mapped.file->id().modified_ns > file_.id().modified_ns &&
                       (!checked || mapped.file->path() == module.path);
  if (!checked) header = HeaderPage::of(*mapped.file);
  if (header && !changed) mapped.constant = read_only_pages(*header, module.range.start);
  return mapped;
}

std::string CoreFile::program_path() const {
  for (const Mapping& mapping : notes_.mappings) {
    if (mapping.range.contains(notes_.entry))
      return std::string(without_deleted_mark(mapping.path));
  }
  throw Error("{} does not say which program it is from. `pyext core` may still read it.",
              file_.path());
}

uint64_t CoreFile::memory_size() const {
  uint64_t size = 0;
  for (const Segment& segment : segments_)
    size += static_cast<uint64_t>(segment.range.end - segment.range.start);
  return size;
}

std::vector<Thread> CoreFile::threads() {
  std::vector<Thread> threads;
  threads.reserve(notes_.threads.size());
  for (const auto& [tid, registers] : notes_.threads) threads.push_back({tid, ""});
  return threads;
}

Registers CoreFile::registers(int tid) {
  const auto thread = std::ranges::find(notes_.threads, tid, &std::pair<int, Registers>::first);
  if (thread == notes_.threads.end()) throw Error("the core has no thread {}", tid);
  return thread->second;
}

}  // namespace pyext
