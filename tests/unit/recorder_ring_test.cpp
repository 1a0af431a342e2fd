// A look at a Flight Recorder whose process runs on.

#include "packs/torch/distributed/recorder_ring.h"

#include <gtest/gtest.h>

#include <cstddef>

#include "own_memory.h"

namespace pyext::torch::distributed {
namespace {

struct MadeUpEntry {
  uint64_t id = 0;
  uint64_t epoch = 0;
  std::array<uint64_t, 2> zeros{};  // all other fields
};

struct MadeUpRecorder {
  glibc::Mutex mutex;
  libstdcxx::StdVector entries;
  uint64_t capacity = 4;
  uint64_t id = 0;
  uint64_t epoch = 0;
};

class RingTest : public testing::Test {
 protected:
  RingTest() {
    layout_ = make_layout({{"recorder.mutex", offsetof(MadeUpRecorder, mutex)},
                           {"recorder.entries", offsetof(MadeUpRecorder, entries)},
                           {"recorder.capacity", offsetof(MadeUpRecorder, capacity)},
                           {"recorder.id", offsetof(MadeUpRecorder, id)},
                           {"recorder.epoch", offsetof(MadeUpRecorder, epoch)},
                           {"entry.size", sizeof(MadeUpEntry)},
                           {"entry.id", offsetof(MadeUpEntry, id)},
                           {"entry.epoch", offsetof(MadeUpEntry, epoch)},
                           {"entry.group_id", kZeros},
                           {"entry.sequence", kZeros},
                           {"entry.is_p2p", kZeros},
                           {"entry.retired", kZeros},
                           {"entry.completed", kZeros},
                           {"entry.end_event", kZeros}});
    const Address begin = address_of(entries_.data());
    recorder_.entries = {begin, begin + sizeof(entries_), begin + sizeof(entries_)};
    for (int i = 0; i < 6; ++i) record();
  }

  void record() { entries_.at(next_++ % entries_.size()) = {recorder_.id++, recorder_.epoch}; }
  MadeUpRecorder& recorder() { return recorder_; }
  Ring look() { return {memory_, layout_, Remote<c10d::Recorder>(address_of(&recorder_))}; }

  static std::vector<uint64_t> ids_in(const Ring& ring) {
    std::vector<uint64_t> ids;
    for (const RingSlot& slot : ring.slots()) ids.push_back(slot.id);
    return ids;
  }

 private:
  static constexpr uint16_t kZeros = offsetof(MadeUpEntry, zeros);

  OwnMemory source_;
  Memory memory_{source_};
  Layout layout_;
  std::array<MadeUpEntry, 4> entries_{};
  MadeUpRecorder recorder_;
  size_t next_ = 0;
};

TEST_F(RingTest, EntriesThatAreOverwrittenDuringALookAreNotIntact) {
  const Ring ring = look();
  EXPECT_EQ(ids_in(ring), (std::vector<uint64_t>{2, 3, 4, 5}));
  EXPECT_EQ(ring.first_intact_id(), 2U);
  record();
  EXPECT_EQ(ring.first_intact_id(), 3U);
  EXPECT_EQ(ids_in(ring), (std::vector<uint64_t>{3, 4, 5}));
  recorder().mutex.lock = 1;  // A writer is at work, and has not counted its entry yet.
  EXPECT_EQ(ring.first_intact_id(), 4U);
}

TEST_F(RingTest, AResetEndsALookAndHidesEarlierEntries) {
  const Ring ring = look();
  recorder().id = 0;
  ++recorder().epoch;
  EXPECT_EQ(ring.first_intact_id(), UINT64_MAX);
  for (int i = 0; i < 3; ++i) record();
  EXPECT_EQ(ids_in(look()), (std::vector<uint64_t>{0, 1, 2}));
}

TEST_F(RingTest, AVectorThatIsLongerThanTheRingIsDamaged) {
  recorder().capacity = 3;
  EXPECT_THROW(look().slots(), ReadError);
}

}  // namespace
}  // namespace pyext::torch::distributed
