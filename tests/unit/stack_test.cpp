#include <gtest/gtest.h>

#include <bit>
#include <map>

#include "inspect/report/paths.h"
#include "inspect/stack/outline.h"
#include "inspect/stack/pairing.h"

namespace pyext {
namespace {

// One frame for each letter. A capital is a folded frame of ctypes.
std::vector<Frame> frames_of(std::string_view letters) {
  std::map<char, std::shared_ptr<Site>> sites;
  std::vector<Frame> frames;
  for (const char letter : letters) {
    const bool folded = letter < 'a';
    std::shared_ptr<Site>& site = sites[letter];
    if (!site) {
      site = std::make_shared<Site>();
      site->function = std::string(1, letter);
      site->glue = folded ? "ctypes" : "";
    }
    const auto number = static_cast<size_t>(std::ranges::count(frames, false, &Frame::folded));
    frames.push_back({.site = site, .folded = folded, .number = number});
  }
  return frames;
}

std::string outline_of(std::string_view letters) {
  const std::vector<Frame> frames = frames_of(letters);
  std::string text;
  for (const Row& row : short_outline(frames)) {
    if (row.frame) text += fmt::format("{}{} ", row.frame->site->function, row.number);
    if (row.kind == Row::Kind::kFold) text += fmt::format("[{}] ", row.count);
    if (row.kind == Row::Kind::kRepeat) text += fmt::format("({}x{}) ", row.period, row.count);
    if (row.kind == Row::Kind::kRecursion) text += fmt::format("<{}> ", row.count);
  }
  return text;
}

TEST(Outline, FoldsAndNumbers) {
  EXPECT_EQ(outline_of("aXYZbXc"), "a0 [3] b1 [1] c2 ");
}

TEST(Outline, ShortRecursionIsLeftAlone) {
  EXPECT_EQ(outline_of("aaab"), "a0 a1 a2 b3 ");
}

TEST(Outline, RecursionIsOneCycleAndACount) {
  EXPECT_EQ(outline_of("xaaaaay"), "x0 a1 (1x4) y6 ");
  EXPECT_EQ(outline_of("xabXabXabXabXay"), "x0 a1 b2 [1] (2x3) a9 y10 ");
  EXPECT_EQ(outline_of("aabaabaabaabz"), "a0 a1 b2 (3x3) z12 ");
}

TEST(Outline, IrregularRecursionKeepsItsCount) {
  std::string letters;
  for (unsigned i = 0; i < 1000; ++i) letters += std::popcount(i) % 2 ? 'a' : 'b';  // no cube
  EXPECT_EQ(outline_of(letters + "z"), "b0 a1 a2 b3 a4 b5 b6 a7 a8 b9 <990> z1000 ");
}

CapturedThread thread_with(const std::vector<uint64_t>& frame_sizes, size_t python_frames) {
  CapturedThread thread;
  Address sp(0x1000);
  for (const uint64_t size : frame_sizes) {
    thread.native.frames.push_back({Address(1), sp, sp + size});
    sp = sp + size;
  }
  thread.python.emplace_back().chain.frames.resize(python_frames);
  return thread;
}

TEST(Pairing, ByMarker) {
  CapturedThread thread = thread_with({0x10, 0x100, 0x10, 0x100}, 2);
  thread.python[0].chain.frames[0].marker = Address(0x1010);
  thread.python[0].chain.frames[1].marker = Address(0x1200);
  const Pairing pairing = pair_frames(thread, std::vector(4, LoopHint::kNo));
  EXPECT_EQ(pairing.frames[0].native, 1);
  EXPECT_EQ(pairing.frames[1].native, 3);
}

TEST(Pairing, CountsAnUnnamedColdPartOfTheLoop) {
  const Pairing pairing = pair_frames(thread_with({0x20, 0x100, 0x100}, 2),
                                      {LoopHint::kUnnamed, LoopHint::kUnnamed, LoopHint::kYes});
  EXPECT_EQ(pairing.frames[0].native, 1);
  EXPECT_EQ(pairing.frames[1].native, 2);
}

TEST(Pairing, DoesNotGuessWhenTheCountsDiffer) {
  const Pairing pairing =
      pair_frames(thread_with({0x20, 0x100}, 2), {LoopHint::kNo, LoopHint::kYes});
  EXPECT_FALSE(pairing.frames[0].native || pairing.frames[1].native);
  EXPECT_EQ(pairing.why_unplaced,
            "the native stack runs the interpreter 1 time for 2 Python frames");
}

TEST(Paths, OfLibraries) {
  EXPECT_EQ(library_path("/env/lib/python3.13t/site-packages/torch/_tensor.py"),
            "torch/_tensor.py");
  EXPECT_EQ(library_path("/usr/lib/python3.11/asyncio/events.py"), "asyncio/events.py");
  EXPECT_FALSE(library_path("/src/train.py"));
}

}  // namespace
}  // namespace pyext
