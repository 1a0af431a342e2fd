#include "platform/runtime/glibc.h"

#include <array>
#include <map>

#include "support/log.h"
#include "support/text.h"

namespace pyext::glibc {
namespace {

// How a symbol such as _thread_db_pthread_tid describes a field to debuggers.
struct FieldDescription {
  uint32_t bits;
  uint32_t count;
  uint32_t offset;
};

// An entry of a thread's table of thread-local blocks. The entry before the first has the length.
struct ThreadVectorEntry {
  Address block;
  Address to_free;
};
constexpr Address kNotAllocated{UINT64_MAX};

// _IO_lock_t.
struct StreamLock {
  int futex;
  int depth;
  Address owner;
};

// The word that pthread_join sleeps on lies within this many bytes of a struct pthread.
constexpr uint64_t kJoinFutexReach = 0x900;
constexpr size_t kLongestAbortMessage = 2000;

class Glibc final : public CRuntime {
 public:
  Glibc(Memory& memory, FindRuntimeSymbol find_symbol)
      : memory_(memory), find_symbol_(std::move(find_symbol)) {}

  Address pthread(const Registers& thread) override {
    const auto pointer = thread.thread_pointer();
    if (!pointer || thread.architecture().abi().thread_pointer_is_pthread)
      return CRuntime::pthread(thread);
    const auto size = memory_.try_read<uint32_t>(description("_thread_db_sizeof_pthread"));
    return size ? *pointer - *size : Address();
  }

  std::optional<int> thread_id(Address pthread) override {
    return read_field<int>(pthread, "_thread_db_pthread_tid");
  }

  bool is_join_futex(Address word, Address pthread) override {
    return AddressRange{pthread, pthread + kJoinFutexReach}.contains(word);
  }

  bool is_exiting(Address pthread) override {
    constexpr uint32_t kExiting = 0x10;
    const auto flags = read_field<uint32_t>(pthread, "_thread_db_pthread_cancelhandling");
    return (flags.value_or(0) & kExiting) != 0;
  }

  std::optional<int> mutex_owner(Address word) override { return memory_.read<Mutex>(word).owner; }

  Address stream_lock_owner(Address word) override {
    const auto lock = memory_.try_read<StreamLock>(word);
    return lock && lock->depth >= 0 ? lock->owner : Address();
  }

  // __abort_msg points to the size of the message, which the text follows.
  std::string abort_message() override {
    const auto variable = find_symbol_("__abort_msg", false);
    const Address message = variable ? memory_.read<Address>(*variable) : Address();
    return message ? memory_.read_string(message + sizeof(uint32_t), kLongestAbortMessage) : "";
  }

  // A library that uses TLS descriptors gets a block at a fixed distance from the thread pointer if
  // there is room, even when it is loaded late. A thread's table then never lists that block.
  Address thread_local_block(const Registers& thread, Address link_map) override {
    const auto pointer = thread.thread_pointer();
    const uint64_t id =
        read_field<uint64_t>(link_map, "_thread_db_link_map_l_tls_modid").value_or(0);
    if (!pointer || id == 0) return {};
    const Abi& abi = thread.architecture().abi();
    const int64_t fixed =
        read_field<int64_t>(link_map, "_thread_db_link_map_l_tls_offset").value_or(0);
    if (const auto distance = static_cast<uint64_t>(fixed); fixed > 0)
      return abi.thread_pointer_is_pthread ? *pointer - distance : *pointer + distance;
    const Address table = word_at(*pointer + abi.thread_vector_offset);
    if (word_at(table - sizeof(ThreadVectorEntry)).value() < id) return {};
    const Address block = word_at(table + (sizeof(ThreadVectorEntry) * id));
    return block == kNotAllocated ? Address() : block;
  }

 private:
  Address word_at(Address address) {
    return memory_.try_read<Address>(address).value_or(Address());
  }

  // Null if this glibc does not have that symbol.
  Address description(std::string_view symbol) {
    const auto [known, is_new] = descriptions_.try_emplace(symbol);
    if (!is_new) return known->second;
    auto address = find_symbol_(symbol, false);
    if (!address) address = find_symbol_(symbol, true);  // before glibc 2.34
    if (!address) log::debug("this glibc has no {}", symbol);
    return known->second = address.value_or(Address());
  }

  template <class T>
  std::optional<T> read_field(Address structure, std::string_view symbol) {
    const auto field = memory_.try_read<FieldDescription>(description(symbol));
    return field ? memory_.try_read<T>(structure + field->offset) : std::nullopt;
  }

  Memory& memory_;
  FindRuntimeSymbol find_symbol_;
  std::map<std::string_view, Address> descriptions_;
};

}  // namespace

// Before 2.34, the files have the release in their names.
bool is_own_file(std::string_view name) {
  constexpr auto kNames =
      std::to_array<std::string_view>({"libc.so.6", "libc-2.", "libm.so", "libm-2.", "libpthread",
                                       "libdl.so", "libdl-2.", "ld-linux", "ld-2."});
  return starts_with_any(name, kNames);
}

std::unique_ptr<CRuntime> make_runtime(Memory& memory, FindRuntimeSymbol find_symbol) {
  return std::make_unique<Glibc>(memory, std::move(find_symbol));
}

}  // namespace pyext::glibc
