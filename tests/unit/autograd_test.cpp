#include <gtest/gtest.h>

#include "packs/torch/autograd/graph.h"

namespace pyext::autograd {
namespace {

std::string tree_of(const std::vector<std::vector<size_t>>& edges) {
  Graph graph{.root_count = 1};
  for (const auto& next : edges) graph.vertices.push_back({.next = next});
  std::string text;
  for (const TreeRow& row : as_tree(graph)) {
    text += fmt::format("{}{}{}\n", row.prefix, row.reference ? ">" : "", row.vertex);
  }
  return text;
}

TEST(Tree, PutsASharedNodeBelowTheLastThatFeedsIt) {
  EXPECT_EQ(tree_of({{1, 2}, {}, {1}}), "0\n├─ >1\n2\n1\n");
}

TEST(Tree, EndsOnACycle) {
  EXPECT_EQ(tree_of({{1}, {2}, {0}}), "0\n1\n2\n└─ >0\n");
}

TEST(Traceback, GivesTheLine) {
  const auto line = parse_traceback_entry("  File \"/a, b/c.py\", line 7, in f\n    y = x\n");
  EXPECT_EQ(line.value_or(ForwardLine{}).file, "/a, b/c.py");
  EXPECT_EQ(line.value_or(ForwardLine{}).source, "y = x");
  EXPECT_FALSE(parse_traceback_entry("  [Previous line repeated 3 more times]\n"));
}

}  // namespace
}  // namespace pyext::autograd
