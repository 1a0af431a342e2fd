#include "packs/torch/distributed/gloo_transport.h"

#include <algorithm>
#include <bit>

#include "platform/runtime/libstdcxx_deque.h"

namespace pyext::torch::distributed {
namespace {

constexpr size_t kMostContexts = 64;
constexpr size_t kMostTransfers = 10'000;

// How far into each class its members are looked for.
constexpr size_t kWordsOfOuterContext = 8;
constexpr size_t kWordsOfContext = 64;
constexpr size_t kWordsOfPair = 192;
constexpr size_t kWordsOfBuffer = 6;

// A table of what is pending maps each slot to a deque of tuples. A tuple has its members in
// reverse, so the weak pointer to the buffer comes last.
constexpr uint64_t kTupleOfPair = (2 * kWord) + sizeof(libstdcxx::SharedPointer);
constexpr uint64_t kTupleOfContext = libstdcxx::kHashTableSize + kTupleOfPair;

std::vector<Address> first_words(Memory& memory, Address object, size_t count) {
  std::vector<Address> words;
  while (words.size() < count) {
    const auto word = memory.try_read<Address>(object + (words.size() * kWord));
    if (!word) break;
    words.push_back(*word);
  }
  return words;
}

// The offset of the first of `count` hash tables that follow each other.
std::optional<uint64_t> find_tables(Memory& memory, Address object, size_t words, uint64_t count) {
  for (uint64_t offset = 0; offset < words * kWord; offset += kWord) {
    uint64_t found = 0;
    while (found < count &&
           libstdcxx::is_hash_table(memory, object + offset + (found * libstdcxx::kHashTableSize)))
      ++found;
    if (found == count) return offset;
  }
  return std::nullopt;
}

void add_transfers(Memory& memory, Address table, uint64_t tuple_size, Transfer transfer,
                   std::vector<Transfer>& transfers) {
  for (const Address item :
       memory.read<libstdcxx::HashTable>(table).items(memory, kMostTransfers)) {
    // The slot of a send is its tag. Those of a collective have its kind in their highest byte.
    const auto slot = memory.read<uint64_t>(item);
    if (slot > INT32_MAX) continue;
    const auto tuples = memory.read<libstdcxx::Deque>(item + kWord);
    for (const Address tuple : tuples.items(memory, tuple_size, kMostTransfers)) {
      const auto buffer = memory.read<libstdcxx::SharedPointer>(tuple + tuple_size -
                                                                sizeof(libstdcxx::SharedPointer));
      if (!buffer.is_alive(memory) || transfers.size() >= kMostTransfers) continue;
      transfer.buffer = buffer.object;
      transfer.tag = static_cast<int>(slot);
      transfers.push_back(transfer);
    }
  }
}

}  // namespace

Transport::Transport(Tensors& tensors, const Layout& layout, Remote<c10d::Backend> backend)
    : memory_(tensors.memory()), rtti_(tensors.rtti()) {
  using libstdcxx::SharedPointer;
  const auto list = memory_.read(backend, layout.gloo.contexts);
  const int size = memory_.read(backend, layout.backend.size);
  for (const SharedPointer& outer : memory_.read_array<SharedPointer>(
           list.begin, list.size(sizeof(SharedPointer), kMostContexts))) {
    if (const auto context = read_context(outer.object, size)) contexts_.push_back(*context);
  }
}

// A gloo::Context points to the transport's context. That has a vector with a pair for each rank,
// and then the timeout.
std::optional<Transport::Context> Transport::read_context(Address outer, int size) const {
  const std::vector<Address> members = first_words(memory_, outer, kWordsOfOuterContext);
  const auto inner = std::ranges::find_if(members, [&](Address member) {
    return rtti_.type_of(member).is_a("gloo::transport::tcp::Context");
  });
  if (inner == members.end() || size <= 0 || size > RankList::kLimit) return std::nullopt;
  const std::vector<Address> words = first_words(memory_, *inner, kWordsOfContext / 4);
  for (size_t i = 1; i + 3 < words.size(); ++i) {
    const libstdcxx::StdVector pairs{words[i], words[i + 1], words[i + 2]};
    if (pairs.begin && pairs.end == pairs.begin + (static_cast<uint64_t>(size) * kWord) &&
        pairs.capacity >= pairs.end)
      return Context{*inner, pairs, std::bit_cast<int64_t>(words[i + 3])};
  }
  return std::nullopt;
}

bool Transport::owns(Address buffer) const {
  return std::ranges::any_of(first_words(memory_, buffer, kWordsOfBuffer), [&](Address member) {
    return std::ranges::count(contexts_, member, &Context::address) > 0;
  });
}

std::vector<Transfer> Transport::transfers() const {
  std::vector<Transfer> found;
  std::optional<uint64_t> tables;  // in a pair: that of its sends, and then that of its receives
  for (const Context& context : contexts_) {
    const auto pairs = memory_.read_array<Address>(context.pairs.begin,
                                                   context.pairs.size(kWord, RankList::kLimit));
    for (int peer = 0; const Address pair : pairs) {
      const int rank = peer++;
      if (!rtti_.type_of(pair).is_a("gloo::transport::tcp::Pair")) continue;
      if (!tables) tables = find_tables(memory_, pair, kWordsOfPair, 2);
      if (!tables) return {};
      add_transfers(memory_, pair + *tables, kTupleOfPair, {.sends = true, .peer = rank}, found);
      add_transfers(memory_, pair + *tables + libstdcxx::kHashTableSize, kTupleOfPair,
                    {.peer = rank}, found);
    }
    if (const auto table = find_tables(memory_, context.address, kWordsOfContext, 1))
      add_transfers(memory_, context.address + *table, kTupleOfContext, {}, found);
  }
  std::erase_if(found, [&](const Transfer& each) {
    return !rtti_.type_of(each.buffer).is_a("gloo::transport::UnboundBuffer");
  });
  return found;
}

std::optional<TransferWork> find_transfer_work(Tensors& tensors, const Layout& layout,
                                               const RankThread& thread, Address buffer) {
  constexpr size_t kWordsOfWorksWait = 384;
  Memory& memory = tensors.memory();
  for (const Address word : innermost_words(memory, thread, kWordsOfWorksWait)) {
    const Remote<c10d::Work> work(word);
    for (const bool sends : {true, false}) {
      const Layout::Transfer& fields = sends ? layout.send_work : layout.recv_work;
      if (fields.buffer && memory.try_read<Address>(fields.buffer.in(work)) == buffer &&
          tensors.rtti().type_of(work).is_a(sends ? "c10d::ProcessGroupGloo::SendWork"
                                                  : "c10d::ProcessGroupGloo::RecvWork"))
        return TransferWork{sends, memory.read(work, fields.tensor)};
    }
  }
  return std::nullopt;
}

}  // namespace pyext::torch::distributed
