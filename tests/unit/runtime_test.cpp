// Each layout in core/platform/runtime, against the C and C++ libraries of this very process.

#include <cxxabi.h>
#include <dlfcn.h>
#include <gtest/gtest.h>
#include <link.h>
#include <sys/syscall.h>

#include <deque>
#include <fstream>
#include <mutex>
#include <set>
#include <thread>
#include <unordered_set>

#include "own_memory.h"
#include "platform/runtime/glibc.h"
#include "platform/runtime/libstdcxx.h"
#include "platform/runtime/libstdcxx_deque.h"
#include "platform/runtime/libstdcxx_tree.h"
#include "platform/runtime/link_map.h"

namespace pyext {
namespace {

class RuntimeTest : public testing::Test {
 protected:
  Memory& memory() {
    memory_.forget();
    return memory_;
  }

  std::unique_ptr<CRuntime> runtime_of(std::string_view library) {
    return make_c_runtime({&library, 1}, memory(), [](std::string_view name, bool /*local_too*/) {
      const Address found = address_of(::dlsym(RTLD_DEFAULT, std::string(name).c_str()));
      return found ? std::optional(found) : std::nullopt;
    });
  }
  std::unique_ptr<CRuntime> glibc() { return runtime_of("libc.so.6"); }

  // The type and message of the exception that is being handled.
  std::string current_exception() {
    const auto header = memory().read<Address>(address_of(abi::__cxa_get_globals()));
    const ThrownObject thrown = thrown_object(memory(), header).value_or(ThrownObject{});
    const DynamicType type = Rtti(memory()).described_by(thrown.type_info);
    const Address message =
        exception_message(memory(), host_architecture(), thrown.object, type, {});
    return type.name + ": " + (message ? memory().read_string(message, 100) : "?");
  }

 private:
  OwnMemory source_;
  Memory memory_{source_};
};

// Before 2.34, glibc describes its structures only in local symbols, which dlsym does not find.
bool describes_itself() {
  return ::dlsym(RTLD_DEFAULT, "_thread_db_pthread_tid") != nullptr;
}

TEST_F(RuntimeTest, AMutexNamesItsOwner) {
  std::mutex mutex;
  const std::scoped_lock lock(mutex);
  EXPECT_EQ(glibc()->mutex_owner(address_of(&mutex)), ::syscall(SYS_gettid));
  EXPECT_EQ(runtime_of("ld-musl-x86_64.so.1")->mutex_owner(address_of(&mutex)), std::nullopt);
  static_assert(offsetof(glibc::Mutex, kind) == offsetof(pthread_mutex_t, __data.__kind));
}

TEST_F(RuntimeTest, AThreadKnowsItsId) {
  if (!describes_itself()) GTEST_SKIP() << "this glibc is older than 2.34";
  EXPECT_EQ(glibc()->thread_id(Address(::pthread_self())), ::syscall(SYS_gettid));
}

TEST_F(RuntimeTest, AJoinSleepsOnAWordOfTheOtherThread) {
  const std::string file = fmt::format("/proc/self/task/{}/syscall", ::syscall(SYS_gettid));
  uint64_t word = 0;
  std::thread other([&] {
    for (long number = 0; number != SYS_futex; std::this_thread::yield())
      std::ifstream(file) >> number >> std::hex >> word;
  });
  const Address pthread(other.native_handle());
  other.join();
  EXPECT_TRUE(glibc()->is_join_futex(Address(word), pthread));
  EXPECT_FALSE(glibc()->is_join_futex(Address(word), Address(::pthread_self())));
}

TEST_F(RuntimeTest, TheLinkMapLeadsToThreadLocalVariables) {
  if (!describes_itself()) GTEST_SKIP() << "this glibc is older than 2.34";
  void* libc = ::dlopen("libc.so.6", RTLD_NOW | RTLD_NOLOAD);
  link_map* entry = nullptr;
  void* block = nullptr;
  ::dlinfo(libc, RTLD_DI_LINKMAP, static_cast<void*>(&entry));
  ::dlinfo(libc, RTLD_DI_TLS_DATA, static_cast<void*>(&block));

  const LinkMap map = read_link_map(memory(), address_of(::dlsym(RTLD_DEFAULT, "_r_debug")));
  const auto found = std::ranges::find(map.entries, address_of(entry), &LinkEntry::address);
  ASSERT_NE(found, map.entries.end());
  EXPECT_TRUE(map.settled);
  EXPECT_EQ(found->name, entry->l_name);

  Registers thread;
  thread.set_thread_pointer(address_of(__builtin_thread_pointer()));
  const auto runtime = glibc();
  EXPECT_EQ(runtime->thread_local_block(thread, found->address), address_of(block));
}

TEST_F(RuntimeTest, ContainersAreReadAsTheyAreLaidOut) {
  const std::vector<int> vector{1, 2, 3};
  const auto read_vector = memory().read<libstdcxx::StdVector>(address_of(&vector));
  EXPECT_EQ(read_vector.begin, address_of(vector.data()));
  EXPECT_EQ(read_vector.size(sizeof(int), 10), 3U);

  const std::unordered_set<int64_t> set{4, 5, 6};
  std::set<int64_t> items;
  const auto table = memory().read<libstdcxx::HashTable>(address_of(&set));
  for (const Address item : table.items(memory(), 10)) items.insert(memory().read<int64_t>(item));
  EXPECT_EQ(table.size, 3U);
  EXPECT_EQ(items, (std::set<int64_t>{4, 5, 6}));

  auto owner = std::make_shared<int64_t>(7);
  const std::weak_ptr observer = owner;
  const auto pointer = memory().read<libstdcxx::SharedPointer>(address_of(&observer));
  EXPECT_EQ(pointer.object, address_of(owner.get()));
  EXPECT_TRUE(pointer.is_in_place());
  EXPECT_TRUE(pointer.is_alive(memory()));
  owner.reset();
  EXPECT_FALSE(pointer.is_alive(memory()));
}

TEST_F(RuntimeTest, AnOrderedSetGivesItsItems) {
  const std::set<int64_t> set{1, 2, 3, 4, 5, 6, 7};
  const auto tree = memory().read<libstdcxx::Tree>(address_of(&set));
  std::set<int64_t> items;
  for (const Address item : tree.items(memory(), 10)) items.insert(memory().read<int64_t>(item));
  EXPECT_EQ(tree.size, set.size());
  EXPECT_EQ(items, set);
  EXPECT_EQ(tree.items(memory(), 3).size(), 3U);
}

TEST_F(RuntimeTest, ADequeGivesItsItemsInOrder) {
  using Item = std::array<int64_t, 11>;  // which does not divide a block
  std::deque<Item> deque;
  for (int64_t i = 0; i < 20; ++i) deque.push_back({i});
  deque.pop_front();
  auto read = memory().read<libstdcxx::Deque>(address_of(&deque));
  const std::vector<Address> items = read.items(memory(), sizeof(Item), 100);
  ASSERT_EQ(items.size(), deque.size());
  for (size_t i = 0; i < items.size(); ++i) EXPECT_EQ(items[i], address_of(&deque[i]));
  EXPECT_EQ(read.items(memory(), sizeof(Item), 3).size(), 3U);
  read.end.slot = read.begin.slot;
  EXPECT_THROW(read.items(memory(), sizeof(Item), 100), ReadError);
}

TEST_F(RuntimeTest, AHashTableIsRecognisedOnlyAtItsStart) {
  const std::array<std::unordered_set<int64_t>, 2> sets{{{}, {4, 5, 6}}};
  EXPECT_EQ(sizeof(sets[0]), libstdcxx::kHashTableSize);  // NOLINT(bugprone-sizeof-container)
  for (uint64_t offset = 0; offset <= libstdcxx::kHashTableSize; offset += kWord) {
    EXPECT_EQ(libstdcxx::is_hash_table(memory(), address_of(&sets) + offset),
              offset % libstdcxx::kHashTableSize == 0);
  }
}

struct Sidecar {
  virtual ~Sidecar() = default;
};
struct Failure : std::range_error, Sidecar {
  Failure() : std::range_error("too far") {}
};

TEST_F(RuntimeTest, AnObjectKnowsItsBases) {
  const Failure failure;
  Rtti rtti(memory());
  const DynamicType& type = rtti.type_of(address_of(&failure));
  EXPECT_EQ(type.bases,
            (std::vector<std::string>{"std::range_error", "std::runtime_error", "std::exception",
                                      "pyext::(anonymous namespace)::Sidecar"}));
}

TEST_F(RuntimeTest, AnExceptionIsFoundBehindItsHeader) {
  std::exception_ptr kept;
  try {
    throw std::out_of_range("no such row");
  } catch (const std::exception& error) {
    EXPECT_EQ(current_exception(), std::string("std::out_of_range: ") + error.what());
    kept = std::current_exception();
  }
  try {
    std::rethrow_exception(kept);
  } catch (const std::exception& error) {
    EXPECT_EQ(current_exception(), std::string("std::out_of_range: ") + error.what());
  }
  EXPECT_FALSE(thrown_object(memory(), address_of(&kept)));
}

}  // namespace
}  // namespace pyext
