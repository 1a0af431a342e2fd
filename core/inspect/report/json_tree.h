#pragma once

#include <concepts>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

// Parsed JSON that is only read. A merge reads gigabytes, and a tree of json::Json spends most of
// its time in the allocator. So all values lie in one array, in the order of the text, and the next
// text uses the same memory.
//
//   json::Tree tree;
//   for (const json::Node& item : tree.parse("[1, 2]")) use(item.as<int>());
namespace pyext::json {

class Node {
 public:
  // Over the items of an array, or the members of an object.
  class Iterator {
   public:
    explicit Iterator(const Node* node) : node_(node) {}
    const Node& operator*() const { return *node_; }
    Iterator& operator++() {
      node_ += node_->extent_;
      return *this;
    }
    bool operator==(const Iterator&) const = default;

   private:
    const Node* node_;
  };

  Iterator begin() const { return Iterator(this + 1); }
  Iterator end() const { return Iterator(this + extent_); }

  bool is_null() const { return type_ == Type::kNull; }
  bool is_array() const { return type_ == Type::kArray; }
  bool is_object() const { return type_ == Type::kObject; }
  // Empty unless it is a member of an object.
  std::string_view key() const { return key_; }
  // Null if there is none, or if this is no object.
  const Node* member(std::string_view key) const;

  // Nothing if it is of another type, or out of range.
  template <class T>
  std::optional<T> as() const {
    if constexpr (std::same_as<T, bool>) {
      if (type_ == Type::kBoolean) return integer_ != 0;
    } else if constexpr (std::integral<T>) {
      const auto negative = static_cast<int64_t>(integer_);
      if (type_ == Type::kUnsigned && std::in_range<T>(integer_)) return static_cast<T>(integer_);
      if (type_ == Type::kNegative && std::in_range<T>(negative)) return static_cast<T>(negative);
    } else if constexpr (std::floating_point<T>) {
      if (type_ == Type::kUnsigned || type_ == Type::kNegative || type_ == Type::kReal)
        return real_;
    } else if constexpr (std::constructible_from<T, std::string_view>) {
      if (type_ == Type::kString) return T(text_);
    } else if (is_array()) {
      T items;
      for (const Node& each : *this) {
        auto item = each.as<typename T::value_type>();
        if (!item) return std::nullopt;
        items.push_back(std::move(*item));
      }
      return items;
    }
    return std::nullopt;
  }

  // Equal for equal content, whatever the order of keys and the layout. A member that is null
  // counts as a missing one.
  uint64_t digest() const { return digest_; }
  // Of the key and the value together.
  uint64_t member_digest() const { return member_digest_; }
  // One line of ASCII.
  std::string dump() const;

 private:
  friend class Tree;

  // A whole number is kUnsigned or kNegative even if it is written as 4.0.
  enum class Type : uint8_t {
    kNull,
    kBoolean,
    kUnsigned,
    kNegative,
    kReal,
    kString,
    kArray,
    kObject
  };

  void write(std::string& out) const;

  Type type_ = Type::kNull;
  bool has_point_ = false;  // or an exponent
  uint32_t extent_ = 1;     // this node and all within it
  std::string_view key_;
  std::string_view text_;
  uint64_t integer_ = 0;
  double real_ = 0;
  uint64_t digest_ = 0;
  uint64_t member_digest_ = 0;
};

class Tree {
 public:
  // The result is valid until the next call. Throws an Error that says why the text is not JSON.
  const Node& parse(std::string_view text);

 private:
  class Builder;

  std::vector<Node> nodes_;
  std::string strings_;  // that the nodes have views of
};

}  // namespace pyext::json
