#include <gtest/gtest.h>

#include <algorithm>

#include "frontends/dap/expression_syntax.h"
#include "inspect/cpython/sparse_table.h"

namespace pyext {
namespace {

// Slot i holds the number i + 1, unless it is a multiple of `hole_every`.
struct CountedTable {
  cpython::SparseTable table(uint64_t slots, uint64_t hole_every) {
    const auto read = [this, hole_every](uint64_t first, size_t count) {
      slots_read += count;
      std::vector<cpython::Item> items(count);
      for (uint64_t i = 0; i < count; ++i) {
        const uint64_t number = first + i + 1;
        if (number % hole_every != 0) items[i].value = cpython::Object(Address(number));
      }
      return items;
    };
    return {slots, slots - (slots / hole_every), slots, read};
  }

  uint64_t slots_read = 0;
};

std::vector<uint64_t> numbers_in(const std::vector<cpython::Item>& items) {
  std::vector<uint64_t> numbers(items.size());
  std::ranges::transform(items, numbers.begin(),
                         [](const cpython::Item& item) { return Address(item.value).value(); });
  return numbers;
}

TEST(ReadPage, OfAFullTableReadsOnlyThePage) {
  CountedTable counted;
  const auto page = cpython::read_page(counted.table(1'000'000, UINT64_MAX), 500'000, 2);
  EXPECT_EQ(numbers_in(page), (std::vector<uint64_t>{500'001, 500'002}));
  EXPECT_EQ(counted.slots_read, 2U);
}

TEST(ReadPage, CountsPastHolesFromTheNearerEnd) {
  CountedTable counted;
  const cpython::SparseTable table = counted.table(900'000, 3);
  EXPECT_EQ(numbers_in(cpython::read_page(table, 1, 3)), (std::vector<uint64_t>{2, 4, 5}));
  EXPECT_EQ(numbers_in(cpython::read_page(table, 599'997, 9)),
            (std::vector<uint64_t>{899'996, 899'998, 899'999}));
  EXPECT_TRUE(cpython::read_page(table, 600'000, 1).empty());
  EXPECT_LT(counted.slots_read, 1000U);
}

TEST(ExpressionSyntax, AChainHasOnlyMembersAndSubscripts) {
  const dap::Chain chain = dap::parse_chain("ns::a->b[c[']']].d").value_or(dap::Chain{});
  EXPECT_EQ(chain.head, "ns::a");
  ASSERT_EQ(chain.links.size(), 3U);
  EXPECT_EQ(chain.links[1].text, "c[']']");
  for (const char* other : {"a + b[0]", "f(x)", "(int)x", "1.5", "a[", "a.", ""})
    EXPECT_FALSE(dap::parse_chain(other)) << other;
}

TEST(ExpressionSyntax, TheLastChainIsNeverTheEndOfSomethingElse) {
  EXPECT_EQ(dap::last_chain("print(1 + a.b[0]"), "a.b[0]");
  EXPECT_EQ(dap::last_chain("f(x).y"), "");
  EXPECT_EQ(dap::last_chain("f(x)"), "");
}

}  // namespace
}  // namespace pyext
