#include "packs/dynamic_linking/last_output.h"

#include <algorithm>

#include "inspect/symbols/loader.h"
#include "inspect/symbols/memory_search.h"
#include "platform/linux/procfs.h"
#include "support/file.h"
#include "support/text.h"

namespace pyext::dynamic_linking {
namespace {

constexpr uint64_t kMostOfMallocHeap = 256 << 20;
constexpr uint64_t kMostOfOtherHeaps = 512 << 20;
constexpr uint64_t kMostOfOneMapping = 128 << 20;
// The buffer is allocated as the interpreter starts.
constexpr uint64_t kReachOfBuffer = 8 << 20;
constexpr uint64_t kSmallestBuffer = 1024;
constexpr size_t kLongestLastLine = 32 << 10;

// free() writes its links over the start of a block. The first line of any later traceback is
// longer than this, and so leaves a newline that survives.
constexpr uint64_t kLostToFree = 32;
constexpr uint64_t kBlockAlignment = 16;
constexpr size_t kShortestEnding = 16;  // that can stand for a whole path

std::string end_of_error_file(int pid) {
  const auto file = File::try_open(procfs::thread_file(pid, pid, "fd/2"));
  if (!file) return "";
  std::string end(std::min<uint64_t>(file->size(), kLongestLastLine), '\0');
  end.resize(file->read(file->size() - end.size(), std::as_writable_bytes(std::span(end))));
  return end;
}

AddressRange start_of(AddressRange range, uint64_t size) {
  return {range.start, std::min(range.end, range.start + size)};
}

}  // namespace

LastOutput::LastOutput(Stop& stop, const ProcessStacks& stacks)
    : process_(stop.process()),
      free_threaded_(stacks.free_threaded),
      end_of_file_(end_of_error_file(stacks.pid)) {
  const cpython::Installation& installation = stop.installation();
  if (installation.version) python_minor_ = installation.version->minor;
  const auto flag = installation.library
                        ? installation.library->find_exported("Py_UnbufferedStdioFlag")
                        : std::nullopt;
  is_unbuffered_ = flag ? process_.memory().try_read<int>(*flag).value_or(0) != 0
                        : !read_environment(process_)["PYTHONUNBUFFERED"].empty();
  read_mappings(stacks.pid);
}

void LastOutput::read_mappings(int pid) {
  const std::string maps = read_file(procfs::thread_file(pid, pid, "maps")).value_or("");
  uint64_t room = kMostOfOtherHeaps;
  for (std::string_view line : split(maps, '\n')) {
    const auto bounds = split(take_word(line), '-');
    if (bounds.size() != 2 || take_word(line) != "rw-p") continue;
    for (int field = 0; field < 3; ++field) take_word(line);
    const std::string_view name = trim(line);
    const AddressRange range{Address(parse_unsigned(bounds[0], 16).value_or(0)),
                             Address(parse_unsigned(bounds[1], 16).value_or(0))};
    if (name == "[heap]") {
      malloc_heap_.push_back(start_of(range, kMostOfMallocHeap));
    } else if (room > 0 && (name.empty() || name.starts_with("[anon:"))) {
      other_heaps_.push_back(start_of(range, std::min(room, kMostOfOneMapping)));
      room -= static_cast<uint64_t>(other_heaps_.back().end - range.start);
    }
  }
}

std::vector<Address> LastOutput::find_near_buffer(std::string_view text) const {
  constexpr size_t kMostCopies = 16;
  std::vector<Address> found;
  if (is_unbuffered_) return found;
  // A free-threaded build takes all its memory from mimalloc.
  for (const AddressRange& range : free_threaded_ ? other_heaps_ : malloc_heap_) {
    std::ranges::copy(find_text(process_, start_of(range, kReachOfBuffer), text, kMostCopies),
                      std::back_inserter(found));
  }
  return found;
}

// Other copies of the line are in str and bytes objects, whose text starts after a header.
bool LastOutput::starts_buffer(Address address) const {
  Memory& memory = process_.memory();
  Address text = line_around(memory, address, kLongestLastLine).start;
  const auto follows_line = [&] { return memory.try_read<char>(text - 1) == '\n'; };
  // Up to 3.8 a whole traceback is flushed at once. The lines of its frames are indented.
  while (python_minor_ <= 8 && follows_line() && text + kLongestLastLine > address) {
    text = line_around(memory, text - 1, kLongestLastLine).start;
    if (memory.try_read<char>(text) != ' ') break;
  }
  if (follows_line()) return false;
  if (free_threaded_) return text.value() % kSmallestBuffer <= kWord;
  Address block(text.value() / kBlockAlignment * kBlockAlignment);
  for (; block + kLostToFree >= text; block = block - kBlockAlignment) {
    const uint64_t size = memory.try_read<uint64_t>(block - kWord).value_or(0);
    // A bytes object has its hash just before its text.
    if (size >= kSmallestBuffer && size <= UINT32_MAX && size % kBlockAlignment <= 1 &&
        memory.try_read<int64_t>(text - kWord) != -1)
      return true;
  }
  return false;
}

bool LastOutput::ends_with(std::string_view text) const {
  const std::string ending = std::string(text) + '\n';
  if (end_of_file_.ends_with(ending)) return true;
  // At least the name of an exception comes before it in the line.
  const size_t lost = kLostToFree - std::string_view("OSError: ").size();
  const size_t skipped = std::min(lost, ending.size() - std::min(ending.size(), kShortestEnding));
  return std::ranges::any_of(find_near_buffer(ending.substr(skipped)),
                             [&](Address place) { return starts_buffer(place); });
}

bool LastOutput::may_have(std::string_view text) const {
  return contains(end_of_file_, text) || !find_near_buffer(text).empty();
}

// Up to 3.12 the interpreter writes the message by itself, which makes a bytes object of it, with
// no hash. The traceback module, which a handler would use, writes whole lines.
bool LastOutput::has_shown_exception(const std::string& message) const {
  if (!end_of_file_.empty() || !is_unbuffered_ || python_minor_ > 12) return false;
  const std::string object = std::string(kWord, '\xff') + message + '\0';
  return std::ranges::any_of(
             other_heaps_,
             [&](AddressRange range) { return !find_text(process_, range, object, 1).empty(); }) ||
         (!malloc_heap_.empty() && !find_text(process_, malloc_heap_.front(), object, 1).empty());
}

}  // namespace pyext::dynamic_linking
