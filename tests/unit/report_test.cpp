#include <fmt/format.h>
#include <gtest/gtest.h>

#include <random>
#include <set>

#include "inspect/report/pieces.h"
#include "inspect/stack/rank_list.h"
#include "support/text.h"

namespace pyext {
namespace {

TEST(Pieces, SurviveBlocksOfAnyLengthInAnyOrder) {
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed)
  std::set<std::string> texts;
  std::vector<std::string> streams;
  for (uint32_t writer = 0; writer < 20; ++writer) {
    std::string text;
    while (text.size() < 90'000) text += fmt::format("{:09},", random() % 1000);
    streams.emplace_back();
    for (const std::string& line : cut_into_pieces(text, writer)) streams.back() += line;
    texts.insert(text);
  }
  std::string mixed;
  while (!streams.empty()) {
    std::string& stream = streams[random() % streams.size()];
    const size_t size = 1000 + (random() % 3096);
    mixed += stream.substr(0, size);
    stream.erase(0, size);
    std::erase(streams, "");
  }
  PieceJoiner joiner;
  std::set<std::string> joined;
  for (const std::string_view line : split(mixed, '\n')) {
    joiner.add_line(line);
    if (const auto whole = joiner.take_whole()) joined.insert(*whole);
  }
  EXPECT_EQ(joiner.drop_unfinished(), 0);
  EXPECT_TRUE(joined == texts);
}

TEST(Ranges, JoinNeighbours) {
  EXPECT_EQ(RankList::of({0, 1, 3, 5, 6, 7}).text(), "0-1,3,5-7");
}

}  // namespace
}  // namespace pyext
