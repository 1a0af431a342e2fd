#include "inspect/report/json_tree.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "inspect/report/json.h"
#include "support/digest.h"
#include "support/error.h"
#include "support/text.h"

namespace pyext::json {
namespace {

constexpr double kLargestExactInteger = 0x1p53;

void write_string(std::string& out, std::string_view text) {
  const auto is_plain = [](char c) { return c >= ' ' && c <= '~' && c != '"' && c != '\\'; };
  if (std::ranges::all_of(text, is_plain)) {
    out.append(1, '"').append(text).push_back('"');
  } else {
    out += json::dump(Json(text));
  }
}

// Without the library's own code for the error, and the text that it quotes.
std::string_view reason_of(const Json::exception& error) {
  std::string_view text = error.what();
  text = text.substr(0, text.find("; last read"));
  return text.substr(contains(text, " - ") ? text.find(" - ") + 3 : text.find(' ') + 1);
}

}  // namespace

// The parser calls the public methods.
class Tree::Builder {
 public:
  explicit Builder(Tree& tree) : nodes_(tree.nodes_), strings_(tree.strings_) {}

  bool null() { return finish(start(Type::kNull), 0); }
  bool boolean(bool value) {
    Node& node = start(Type::kBoolean);
    node.integer_ = value ? 1 : 0;
    return finish(node, node.integer_ + 1);
  }
  bool number_unsigned(uint64_t value) {
    return number(Type::kUnsigned, value, static_cast<double>(value));
  }
  bool number_integer(int64_t value) {
    return number(value < 0 ? Type::kNegative : Type::kUnsigned, static_cast<uint64_t>(value),
                  static_cast<double>(value));
  }
  bool number_float(double value, const std::string& /*text*/) {
    if (value == std::trunc(value) && std::abs(value) <= kLargestExactInteger) {
      number_integer(static_cast<int64_t>(value));
    } else {
      number(Type::kReal, 0, value);
    }
    nodes_.back().has_point_ = true;
    return true;
  }
  bool string(const std::string& text) {
    Node& node = start(Type::kString);
    node.text_ = keep(text);
    return finish(node, digest_of_text(text));
  }
  static bool binary(const Json::binary_t& /*bytes*/) { return false; }
  bool key(const std::string& text) {
    key_ = keep(text);
    return true;
  }
  bool start_object(size_t /*size*/) { return open(Type::kObject); }
  bool start_array(size_t /*size*/) { return open(Type::kArray); }
  bool end_object() { return close(); }
  bool end_array() { return close(); }
  static bool parse_error(size_t /*position*/, const std::string& /*token*/,
                          const Json::exception& error) {
    throw Error("{}", reason_of(error));
  }

 private:
  using Type = Node::Type;

  std::string_view keep(std::string_view text) {
    strings_ += text;
    return std::string_view(strings_).substr(strings_.size() - text.size());
  }

  Node& start(Type type) {
    Node& node = nodes_.emplace_back();
    node.type_ = type;
    node.key_ = std::exchange(key_, {});
    return node;
  }

  bool finish(Node& node, uint64_t digest) {
    node.digest_ = digest;
    if (open_.empty()) return true;
    Node& parent = nodes_[open_.back()];
    if (parent.is_array()) {
      parent.digest_ = digest_of_pair(parent.digest_, digest);
      return true;
    }
    node.member_digest_ = digest_of_pair(digest_of_text(node.key_), digest);
    if (!node.is_null()) parent.digest_ += node.member_digest_;
    return true;
  }

  bool number(Type type, uint64_t integer, double real) {
    Node& node = start(type);
    node.integer_ = integer;
    node.real_ = real;
    return finish(node, digest_of_pair(integer, std::bit_cast<uint64_t>(real)));
  }

  bool open(Type type) {
    start(type).digest_ = static_cast<uint64_t>(type);
    open_.push_back(nodes_.size() - 1);
    return true;
  }

  bool close() {
    Node& node = nodes_[open_.back()];
    node.extent_ = static_cast<uint32_t>(nodes_.size() - open_.back());
    open_.pop_back();
    return finish(node, node.digest_);
  }

  std::vector<Node>& nodes_;
  std::string& strings_;
  std::vector<size_t> open_;  // the arrays and objects that have not ended
  std::string_view key_;      // of the next value
};

const Node& Tree::parse(std::string_view text) {
  nodes_.clear();
  strings_.clear();
  // No string is longer than it is written, so the views stay valid.
  strings_.reserve(text.size());
  Builder builder(*this);
  Json::sax_parse(text.data(), text.data() + text.size(), &builder);
  return nodes_.front();
}

const Node* Node::member(std::string_view key) const {
  if (!is_object()) return nullptr;
  for (const Node& each : *this) {
    if (each.key_ == key) return &each;
  }
  return nullptr;
}

std::string Node::dump() const {
  std::string out;
  write(out);
  return out;
}

void Node::write(std::string& out) const {
  if (is_array() || is_object()) {
    out += is_array() ? '[' : '{';
    for (const Node& each : *this) {
      if (&each != this + 1) out += ',';
      if (is_object()) {
        write_string(out, each.key_);
        out += ':';
      }
      each.write(out);
    }
    out += is_array() ? ']' : '}';
  } else if (type_ == Type::kString) {
    write_string(out, text_);
  } else if (type_ == Type::kBoolean) {
    out += integer_ != 0 ? "true" : "false";
  } else if (is_null()) {
    out += "null";
  } else if (has_point_) {
    out += json::dump(Json(real_));
  } else {
    out += type_ == Type::kUnsigned ? std::to_string(integer_)
                                    : std::to_string(static_cast<int64_t>(integer_));
  }
}

}  // namespace pyext::json
