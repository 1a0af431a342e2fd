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

// The word that pthread_join sleeps on lies within this many bytes of a struct pthread.
constexpr uint64_t kJoinFutexReach = 0x900;
constexpr size_t kLongestAbortMessage = 2000;

class Glibc final : public CRuntime {
 public:
  Glibc(Memory& memory, FindRuntimeSymbol find_symbol)
      : memory_(memory), find_symbol_(std::move(find_symbol)) {}

  std::optional<int> thread_id(Address pthread) override {
    return read_field<int>(pthread, "_thread_db_pthread_tid");
  }

  bool is_join_futex(Address word, Address pthread) override {
    return AddressRange{pthread, pthread + kJoinFutexReach}.contains(word);
  }

  std::optional<int> mutex_owner(Address word) override { return memory_.read<Mutex>(word).owner; }

  // __abort_msg points to the size of the message, which the text follows.
  std::string abort_message() override {
    const auto variable = find_symbol_("__abort_msg", false);
    const Address message = variable ? memory_.read<Address>(*variable) : Address();
    return message ? memory_.read_string(message + sizeof(uint32_t), kLongestAbortMessage) : "";
  }

  uint64_t thread_local_id(Address link_map) override {
    return read_field<uint64_t>(link_map, "_thread_db_link_map_l_tls_modid").value_or(0);
  }

  Address thread_local_block(const Registers& thread, uint64_t id) override {
    const auto pointer = thread.thread_pointer();
    if (!pointer || id == 0) return {};
    const Address table = word_at(*pointer + thread.architecture().abi().thread_vector_offset);
    if (word_at(table - sizeof(ThreadVectorEntry)).value() < id) return {};
    const Address block = word_at(table + (sizeof(ThreadVectorEntry) * id));
    return block == kNotAllocated ? Address() : block;
  }

 private:
  Address word_at(Address address) {
    return memory_.try_read<Address>(address).value_or(Address());
  }

  std::optional<uint64_t> described_offset(std::string_view symbol) {
    auto address = find_symbol_(symbol, false);
    if (!address) address = find_symbol_(symbol, true);  // before glibc 2.34
    const auto field = address ? memory_.try_read<FieldDescription>(*address) : std::nullopt;
    if (field) return field->offset;
    log::debug("this glibc has no {} that can be read", symbol);
    return std::nullopt;
  }

  template <class T>
  std::optional<T> read_field(Address structure, std::string_view description) {
    auto known = offsets_.find(description);
    if (known == offsets_.end())
      known = offsets_.emplace(description, described_offset(description)).first;
    const std::optional<uint64_t> offset = known->second;
    return offset ? memory_.try_read<T>(structure + *offset) : std::nullopt;
  }

  Memory& memory_;
  FindRuntimeSymbol find_symbol_;
  std::map<std::string_view, std::optional<uint64_t>> offsets_;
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
