#include "packs/rust/panic.h"

#include <algorithm>
#include <array>
#include <bit>

#include "inspect/symbols/loader.h"
#include "inspect/symbols/memory_search.h"
#include "platform/runtime/glibc_heap.h"
#include "support/text.h"

namespace pyext::rust {
namespace {

// The panic machinery's frames take less than this together.
constexpr size_t kWordsOfPanic = 192;
constexpr size_t kLongestMessage = 1000;
constexpr size_t kLongestFileName = 4096;

// The class of its _Unwind_Exception. Releases differ in the order of the bytes.
constexpr std::array kExceptionClasses{std::string_view("MOZ\0RUST", kWord),
                                       std::string_view("TSUR\0ZOM", kWord)};

class PanicReader {
 public:
  PanicReader(Process& process, AddressRange stack)
      : process_(process),
        memory_(process.memory()),
        stack_(stack.start),
        words_(memory_.words(stack, kWordsOfPanic)) {}

  std::optional<Panic> read() {
    auto last = last_panic();
    if (!last) return std::nullopt;
    const auto thrown = message_in_flight();
    // The standard library ends an unwinding that cannot go on with a panic of its own.
    if (last->message.starts_with("panic in a ") && last->place &&
        last->place->file.ends_with("/panicking.rs"))
      return Panic{
          .message = thrown.value_or(""), .unwinds = true, .second_message = last->message};
    // With nothing to catch it, the unwinding never starts, and the panic's frames are still there.
    if (thrown && (last->message.empty() || last->message == *thrown))
      return Panic{.message = *thrown, .place = last->place, .unwinds = true};
    return last;
  }

  Panic read_starting(Address exception) {
    Panic panic{.message = message_of(exception).value_or(""), .unwinds = true};
    // A formatted message has been moved out of the stack by now. Any other must agree, as
    // resume_unwind() runs no hook, and the stack may still hold an earlier panic.
    if (const auto last = last_panic();
        last && (last->message.empty() || last->message == panic.message))
      panic.place = last->place;
    return panic;
  }

 private:
  std::optional<Panic> last_panic() {
    for (size_t i = 0; i < words_.size(); ++i) {
      const auto place = location_at(words_[i]);
      // Each function of the machinery passes the Location on. One copy alone may be stale.
      if (!place || std::ranges::count(words_, words_[i]) < 2) continue;
      if (auto message = message_near(i)) return Panic{std::move(*message), place};
    }
    return std::nullopt;
  }

  std::optional<std::string> message_near(size_t location) {
    constexpr size_t kReach = 4;
    const size_t end = std::min(location + kReach, words_.size() - 1);
    for (size_t i = location - std::min(location, kReach); i < end; ++i) {
      if (auto message = any_as_text(words_[i], words_[i + 1])) return message;
    }
    return std::nullopt;
  }

  // Where glibc's malloc may have put a block for this thread: in the main heap, or in an arena
  // that the thread's recent frames point into.
  std::vector<AddressRange> heaps() {
    constexpr uint64_t kMostOfMainHeap = 512 << 20;
    constexpr uint64_t kRecentStack = 8 << 10;
    std::vector<AddressRange> found;
    const auto variable = find_in_c_runtime(process_, "__curbrk");
    if (const Address end = variable ? memory_.read<Address>(*variable) : Address()) {
      Address start = end - std::min(end.value(), kMostOfMainHeap);
      for (const Library& library : process_.libraries().all()) {
        if (library.range().end < end) start = std::max(start, library.range().end);
      }
      found.push_back({start, end});
    }
    for (const Address word :
         memory_.words({stack_ - kRecentStack, stack_ + kRecentStack / 4}, SIZE_MAX)) {
      const auto heap = glibc::arena_heap_around(memory_, word);
      if (heap && std::ranges::count(found, heap->start, &AddressRange::start) == 0)
        found.push_back(*heap);
    }
    return found;
  }

  // No pointer to the exception is left. One that was caught has been freed, which overwrites its
  // class. If there are several, other threads are unwinding too, and none can be chosen.
  std::optional<std::string> message_in_flight() {
    constexpr size_t kMostExceptions = 16;
    std::vector<std::string> messages;
    for (const AddressRange& heap : heaps()) {
      for (const std::string_view tag : kExceptionClasses) {
        for (const Address exception : find_text(process_, heap, tag, kMostExceptions)) {
          if (auto message = message_of(exception)) messages.push_back(std::move(*message));
        }
      }
    }
    return messages.size() == 1 ? std::optional(messages.front()) : std::nullopt;
  }

  std::optional<std::string> message_of(Address exception) {
    constexpr size_t kWordsOfUnwinder = 4;  // at least
    constexpr size_t kWordsOfException = 12;
    const auto fields =
        memory_.words({exception, exception + (kWordsOfException * kWord)}, SIZE_MAX);
    for (size_t i = kWordsOfUnwinder; i + 1 < fields.size(); ++i) {
      if (auto message = any_as_text(fields[i], fields[i + 1])) return message;
    }
    return std::nullopt;
  }

  std::optional<Location> location_at(Address address) {
    struct Raw {
      Address file;
      uint64_t length;
      uint32_t line;
      uint32_t column;
    };
    const auto raw = is_static(address) ? memory_.try_read<Raw>(address) : std::nullopt;
    if (!raw || raw->line == 0 || raw->length > kLongestFileName || !is_static(raw->file))
      return std::nullopt;
    std::string file = text_at(raw->file, raw->length);
    if (file.ends_with('\0')) file.pop_back();
    if (!file.ends_with(".rs")) return std::nullopt;
    return Location{std::move(file), raw->line, raw->column};
  }

  // Nothing unless the two words are a `dyn Any`. Its text is empty unless it is a &str or String.
  std::optional<std::string> any_as_text(Address data, Address vtable) {
    struct Vtable {
      Address drop;
      uint64_t size;
      uint64_t alignment;
      Address type_id;
    };
    const auto type = is_static(vtable) ? memory_.try_read<Vtable>(vtable) : std::nullopt;
    if (!type || !is_static(type->type_id) || (type->drop && !is_static(type->drop)) ||
        !std::has_single_bit(type->alignment) || type->alignment > 2 * kWord ||
        type->size % type->alignment != 0 || !memory_.try_read<char>(data))
      return std::nullopt;
    if (type->size != 2 * kWord && type->size != 3 * kWord) return "";
    // Whatever the order of the fields, the length is the least, and the pointer the greatest.
    const auto fields = memory_.words({data, data + type->size}, SIZE_MAX);
    if (fields.empty()) return "";
    const auto [length, text] = std::ranges::minmax(fields);
    return shortened(text_at(text, std::min<uint64_t>(length.value(), 4 * kLongestMessage)),
                     kLongestMessage);
  }

  std::string text_at(Address start, uint64_t length) {
    const bool is_there =
        length > 0 && memory_.try_read<char>(start) && memory_.try_read<char>(start + (length - 1));
    return is_there ? read_text(memory_, {start, start + length}) : "";
  }

  bool is_static(Address address) { return process_.libraries().at(address) != nullptr; }

  Process& process_;
  Memory& memory_;
  Address stack_;
  std::vector<Address> words_;
};

}  // namespace

std::optional<Panic> read_panic(Process& process, AddressRange stack) {
  return PanicReader(process, stack).read();
}

std::optional<Panic> read_starting_panic(Process& process, Address exception, Address sp) {
  const auto tag = process.memory().try_read<std::array<char, kWord>>(exception);
  if (!tag || std::ranges::count(kExceptionClasses, std::string_view(tag->data(), kWord)) == 0)
    return std::nullopt;
  return PanicReader(process, {sp, sp + (kWordsOfPanic * kWord)}).read_starting(exception);
}

}  // namespace pyext::rust
