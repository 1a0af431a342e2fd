#include "inspect/values/condition.h"

#include <gtest/gtest.h>

#include "control/element_watches.h"

namespace pyext {
namespace {

using tensor::Property;

std::string result_of(std::string_view condition) {
  return parse_condition(condition)([](const std::string& operand) {
           if (operand == "x.shape") return Property::tuple({2, 3});
           if (operand == "p->order[0].size(1)") return Property::number(7);
           throw Error("no {}", operand);
         })
      .text;
}

TEST(Condition, GivesWhatPythonWould) {
  EXPECT_EQ(result_of("1 + 2 * 3 - 4 - 1"), "2");
  EXPECT_EQ(result_of("(-7 // 2, -7 % 2, 7 % -2, 0x10)"), "(-4, 1, -1, 16)");
  EXPECT_EQ(result_of("x.shape == [2, 3] and not x.shape == (2,)"), "True");
  EXPECT_EQ(result_of("1 < p->order[0].size(1) < 7"), "False");
  EXPECT_EQ(result_of("'a' != \"a\" || !(2 >= 3) && True"), "True");
}

TEST(Condition, ReadsOnlyWhatDecides) {
  EXPECT_EQ(result_of("1 or missing"), "True");
  EXPECT_EQ(result_of("0 and missing"), "False");
  EXPECT_THROW(result_of("1 and nothing"), Error);
}

TEST(Condition, RefusesWhatItCannotDecide) {
  for (const char* wrong : {"", "1 +", "(1", "1 2", "x.shape = 3", "'open", "x.shape == 2",
                            "1 // 0", "9223372036854775807 + 1", "not x.shape"})
    EXPECT_THROW(result_of(wrong), Error) << wrong;
  EXPECT_THROW(parse_condition(std::string(100'000, '(')), Error);
}

TEST(ElementWatches, WordsCoverJustTheElements) {
  std::vector<std::pair<uint64_t, uint64_t>> words;
  for (const auto& [start, end] : control::aligned_words({{Address(40), Address(44)},
                                                          {Address(8), Address(19)},
                                                          {Address(6), Address(8)},
                                                          {Address(40), Address(44)}}))
    words.emplace_back(start.value(), end.value());
  EXPECT_EQ(words, (decltype(words){{6, 8}, {8, 16}, {16, 18}, {18, 19}, {40, 44}}));
}

}  // namespace
}  // namespace pyext
