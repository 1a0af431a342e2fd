#include "frontends/dap/variable_node.h"

#include <algorithm>
#include <map>

#include "inspect/values/parts.h"
#include "support/text.h"

namespace pyext::dap {
namespace {

constexpr size_t kMostNamesCounted = 200;
// For a client that asks for all.
constexpr uint64_t kUsualItems = 100;
constexpr uint64_t kUsualNames = 1000;
constexpr uint64_t kLargestPage = 10'000;

class TextNode final : public Node {
 public:
  TextNode(std::string name, Shown shown) : Node({std::move(name)}), shown_(std::move(shown)) {}

  Shown show(const Reading& /*reading*/, size_t length) override {
    return {shortened(shown_.text, length), shown_.type};
  }

 private:
  Shown shown_;
};

class FolderNode final : public Node {
 public:
  FolderNode(std::string name, ListNamed list) : Node({std::move(name)}), list_(std::move(list)) {}

  Shown show(const Reading& /*reading*/, size_t /*length*/) override { return {}; }
  Nodes named(const Reading& reading, size_t limit) override { return list_(reading, limit); }
  std::optional<size_t> named_count(const Reading& /*reading*/) override { return {}; }

 private:
  ListNamed list_;
};

NodePtr group_node(const NodePtr& parent, Node::Group group) {
  constexpr std::array kNames{"", "(modules)", "(classes)", "(functions)", "(internal)"};
  return folder_node(kNames.at(static_cast<size_t>(group)), [=](const Reading& reading, size_t) {
    Nodes members = parent->named(reading, kMostAttributes);
    std::erase_if(members, [&](const NodePtr& each) { return each->label().group != group; });
    for (const NodePtr& each : members) each->label().group = Node::Group::kNone;
    return members;
  });
}

Nodes with_groups(const NodePtr& parent, Nodes named) {
  std::map<Node::Group, NodePtr> groups;
  std::erase_if(named, [&](const NodePtr& each) {
    const Node::Group group = each->label().group;
    if (group != Node::Group::kNone && !groups.contains(group))
      groups[group] = group_node(parent, group);
    return group != Node::Group::kNone;
  });
  for (const auto& [group, node] : groups) named.push_back(node);
  return named;
}

Nodes named_rows(const NodePtr& parent, const Reading& reading) {
  return with_groups(parent, parent->named(reading, kMostAttributes));
}

Nodes some_of(const Nodes& all, uint64_t first, uint64_t count) {
  const auto rest = std::span(all).subspan(std::min(first, all.size()));
  return {rest.begin(), rest.begin() + static_cast<ptrdiff_t>(std::min(count, rest.size()))};
}

// Rows that are read by their positions.
struct RowRange {
  std::function<Nodes(const Reading&, uint64_t first, size_t count)> read;
  uint64_t first = 0;
  std::optional<uint64_t> end;  // nothing if it is not known
};

NodePtr range_node(const RowRange& range);

// At most `count` rows, and then one that leads to the rest.
Nodes start_of(const Reading& reading, const RowRange& range, uint64_t count) {
  if (range.end && range.first >= *range.end) return {};
  Nodes rows = range.read(reading, range.first,
                          range.end ? std::min(count, *range.end - range.first) : count + 1);
  if (range.end ? *range.end - range.first > count : rows.size() > count) {
    rows.resize(std::min(rows.size(), count));
    rows.push_back(range_node({range.read, range.first + count, range.end}));
  }
  return rows;
}

// A long range holds shorter ones, so that any row is a few clicks away.
NodePtr range_node(const RowRange& range) {
  const std::string name =
      fmt::format("[{}..{}]", range.first, range.end ? std::to_string(*range.end - 1) : "");
  return folder_node(name, [range](const Reading& reading, size_t) {
    const uint64_t size = range.end.value_or(range.first) - range.first;
    if (size <= kUsualItems) return start_of(reading, range, kUsualItems);
    uint64_t step = kUsualItems;
    while ((size - 1) / step >= kUsualItems) step *= kUsualItems;
    Nodes parts;
    for (uint64_t first = range.first; first < range.first + size;) {
      const uint64_t end = std::min(range.first + size, ((first / step) + 1) * step);
      parts.push_back(range_node({range.read, std::exchange(first, end), end}));
    }
    return parts;
  });
}

Nodes page_of(const Reading& reading, RowRange range, uint64_t count, uint64_t usual) {
  if (count == 0) return start_of(reading, range, usual);
  range.end = std::min(range.end.value_or(UINT64_MAX), range.first + count);
  return start_of(reading, range, kLargestPage);
}

}  // namespace

std::optional<size_t> Node::named_count(const Reading& reading) {
  Nodes some = named(reading, kMostNamesCounted + 1);
  if (some.size() > kMostNamesCounted) return std::nullopt;
  return with_groups(shared_from_this(), std::move(some)).size();
}

NodePtr text_node(std::string name, std::string text, std::string type) {
  return std::make_shared<TextNode>(std::move(name), Node::Shown{std::move(text), std::move(type)});
}

NodePtr folder_node(std::string name, ListNamed list) {
  return std::make_shared<FolderNode>(std::move(name), std::move(list));
}

size_t count_named_rows(const NodePtr& parent, const Reading& reading) {
  return named_rows(parent, reading).size();
}

Nodes children_of(const NodePtr& parent, const Reading& reading, const Paging& paging) {
  const Nodes named = paging.wants_named ? named_rows(parent, reading) : Nodes();
  const auto read_named = [parent](const Reading& later, uint64_t first, size_t count) {
    return some_of(named_rows(parent, later), first, count);
  };
  Nodes rows = some_of(named, paging.start, paging.count == 0 ? kUsualNames : paging.count);
  if (paging.count == 0 && paging.start + rows.size() < named.size())
    rows.push_back(range_node({read_named, paging.start + rows.size(), named.size()}));
  if (!paging.wants_items || (paging.count > 0 && rows.size() == paging.count)) return rows;

  const auto read_items = [parent](const Reading& later, uint64_t first, size_t count) {
    return parent->items(later, first, count);
  };
  const RowRange items{read_items, paging.start - std::min(paging.start, named.size()),
                       parent->item_count(reading)};
  const uint64_t count = paging.count == 0 ? 0 : paging.count - rows.size();
  std::ranges::move(page_of(reading, items, count, kUsualItems), std::back_inserter(rows));
  return rows;
}

}  // namespace pyext::dap
