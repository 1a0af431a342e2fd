#include <gtest/gtest.h>

#include <csignal>

#include "fake_target.h"
#include "platform/memory/memory.h"

namespace pyext {
namespace {

TEST(Memory, ReadsAcrossPagesAndUpToTheLastByte) {
  FakeTarget target(4096 + 16);
  target.write(FakeTarget::kStart + 4092, uint64_t{0x1122334455667788});
  Memory memory(target);
  EXPECT_EQ(memory.read<uint64_t>(FakeTarget::kStart + 4092), 0x1122334455667788);
  EXPECT_TRUE(memory.try_read<uint64_t>(FakeTarget::kStart + 4104));
  EXPECT_FALSE(memory.try_read<uint64_t>(FakeTarget::kStart + 4105));
}

TEST(Memory, AFaultCarriesItsAddress) {
  FakeTarget target;
  try {
    Memory(target).read<int>(Address(0x8));
    FAIL();
  } catch (const ReadError& error) {
    EXPECT_EQ(error.address(), Address(0x8));
    EXPECT_STREQ(error.what(), "<unreadable at 0x8: a null pointer>");
  }
}

TEST(Mappings, AreJoinedIntoModules) {
  const auto modules =
      group_modules(parse_proc_maps("1000-2000 r--p 00000000 08:01 7   /a b/packed.so\n"
                                    "2000-4000 r-xp 00000000 08:01 7   /a b/packed.so\n"
                                    "4000-5000 rw-p 00001000 08:01 7   /a b/packed.so\n"
                                    "5000-6000 rw-p 00000000 00:00 0 \n"
                                    "6000-9000 r--p 00000000 08:01 8   /twice.so (deleted)\n"
                                    "9000-b000 r--p 00000000 08:01 8   /twice.so (deleted)\n"
                                    "c000-d000 rw-p 00000000 00:00 0   [stack]\n"));
  ASSERT_EQ(modules.size(), 3);
  EXPECT_EQ(modules[0].path, "/a b/packed.so");
  EXPECT_EQ(modules[0].range.end, Address(0x5000));
  EXPECT_EQ(modules[2].range.start, Address(0x9000));
  EXPECT_EQ(without_deleted_mark(modules[2].path), "/twice.so");
}

TEST(Mappings, AreJoinedAroundAFileBetweenTheirSegments) {
  const auto modules =
      group_modules(parse_proc_maps("100000-12d000 r-xp 00000000 08:01 7 /ld-2.28.so\n"
                                    "200000-201000 r--p 00000000 08:01 8 /locale\n"
                                    "32d000-330000 rw-p 0002d000 08:01 7 /ld-2.28.so\n"
                                    "900000-901000 r--p 00000000 08:01 9 /other\n"
                                    "f00000-f01000 r--p 00001000 08:01 8 /locale\n"));
  ASSERT_EQ(modules.size(), 3);
  const std::vector<AddressRange> parts = modules[0].parts();
  ASSERT_EQ(parts.size(), 2);
  EXPECT_EQ(std::pair(parts[0].end, parts[1].start),
            std::pair(Address(0x12d000), Address(0x32d000)));
  EXPECT_TRUE(modules[1].in_one_piece);
}

TEST(Mappings, OfASmallFileAreJoinedWithLargePages) {
  const auto modules =
      group_modules(parse_proc_maps("100000-104000 r-xp 00000000 08:01 7 /small.so\n"
                                    "104000-110000 ---p 00004000 08:01 7 /small.so\n"
                                    "110000-114000 rw-p 00000000 08:01 7 /small.so\n"));
  ASSERT_EQ(modules.size(), 1);
  EXPECT_EQ(modules[0].range.end, Address(0x114000));
}

TEST(Crash, HasAnAddressOnlyIfTheProcessorGaveOne) {
  const auto address_of = [](int signal, int code) {
    return crash_from_signal(1, signal, code, Address(8)).value_or(Crash{}).address;
  };
  EXPECT_EQ(address_of(SIGSEGV, SEGV_MAPERR), Address(8));
  EXPECT_FALSE(address_of(SIGSEGV, SI_TKILL));
  EXPECT_FALSE(address_of(SIGSEGV, SI_KERNEL));
  EXPECT_FALSE(crash_from_signal(1, SIGTRAP, TRAP_BRKPT, Address(8)));
}

}  // namespace
}  // namespace pyext
