#include "inspect/values/condition.h"

#include <algorithm>
#include <cctype>

#include "support/text.h"

namespace pyext {
namespace {

using tensor::Property;

// This bounds the depth of the parser's and the condition's recursion.
constexpr size_t kLongestCondition = 1000;

bool is_name_letter(char letter) {
  const auto code = static_cast<unsigned char>(letter);
  return std::isalnum(code) || code == '_' || code == '$' || code >= 0x80;
}

int64_t as_number(const Property& operand) {
  if (const auto* number = std::get_if<int64_t>(&operand.value)) return *number;
  throw Error("{} is no number.", operand.text);
}

// A tuple or a name is refused, as it would nearly always be true.
bool is_true(const Property& operand) {
  return as_number(operand) != 0;
}

bool compare(std::string_view sign, const Property& left, const Property& right) {
  if (left.value.index() != right.value.index())
    throw Error("{} cannot be compared with {}.", left.text, right.text);
  if (sign == "==") return left.value == right.value;
  if (sign == "!=") return left.value != right.value;
  if (sign == "<=") return left.value <= right.value;
  if (sign == ">=") return left.value >= right.value;
  return sign == "<" ? left.value < right.value : left.value > right.value;
}

int64_t calculate(std::string_view sign, int64_t left, int64_t right) {
  int64_t result = 0;
  if (sign == "+" && !__builtin_add_overflow(left, right, &result)) return result;
  if (sign == "-" && !__builtin_sub_overflow(left, right, &result)) return result;
  if (sign == "*" && !__builtin_mul_overflow(left, right, &result)) return result;
  if ((sign != "%" && sign != "//") || right == 0 || (left == INT64_MIN && right == -1))
    throw Error("{} {} {} has no result in 64 bits.", left, sign, right);
  const int64_t rest = left % right;
  const bool rounds_down = rest != 0 && (rest < 0) != (right < 0);
  return sign == "%" ? rest + (rounds_down ? right : 0) : (left / right) - (rounds_down ? 1 : 0);
}

Condition constant(Property value) {
  return [value = std::move(value)](const ReadOperand&) { return value; };
}

class ConditionParser {
 public:
  explicit ConditionParser(std::string_view text) : rest_(text) {}

  Condition whole() {
    Condition condition = alternatives();
    if (!trim(rest_).empty()) refuse();
    return condition;
  }

 private:
  using Signs = std::initializer_list<std::string_view>;

  [[noreturn]] void refuse() const {
    throw Error("the condition {}. An example is: x.shape[0] == 2 and x.dtype == \"float32\"",
                trim(rest_).empty() ? "ends too early"
                                    : fmt::format("cannot go on with `{}`", trim(rest_)));
  }

  // The first of them that comes next; empty if none does.
  std::string_view take(Signs signs) {
    rest_ = trim(rest_);
    for (const std::string_view sign : signs) {
      if (!rest_.starts_with(sign)) continue;
      const std::string_view after = rest_.substr(sign.size());
      if (is_name_letter(sign.front()) && !after.empty() && is_name_letter(after.front())) continue;
      rest_ = after;
      return sign;
    }
    return {};
  }

  Condition alternatives() {
    Condition left = conjunction();
    if (take({"or", "||"}).empty()) return left;
    return [left, right = alternatives()](const ReadOperand& read) {
      return Property::truth(is_true(left(read)) || is_true(right(read)));
    };
  }

  Condition conjunction() {
    Condition left = negation();
    if (take({"and", "&&"}).empty()) return left;
    return [left, right = conjunction()](const ReadOperand& read) {
      return Property::truth(is_true(left(read)) && is_true(right(read)));
    };
  }

  Condition negation() {
    if (take({"not", "!"}).empty()) return comparison();
    return [inner = negation()](const ReadOperand& read) {
      return Property::truth(!is_true(inner(read)));
    };
  }

  Condition comparison() {
    Condition first = sum();
    std::vector<std::pair<std::string_view, Condition>> chain;
    for (std::string_view sign; !(sign = take({"==", "!=", "<=", ">=", "<", ">"})).empty();)
      chain.emplace_back(sign, sum());
    if (chain.empty()) return first;
    return [first, chain](const ReadOperand& read) {
      Property left = first(read);
      for (const auto& [sign, next] : chain) {
        Property right = next(read);
        if (!compare(sign, left, right)) return Property::truth(false);
        left = std::move(right);
      }
      return Property::truth(true);
    };
  }

  static Condition arithmetic(std::string_view sign, Condition left, Condition right) {
    return [sign, left = std::move(left), right = std::move(right)](const ReadOperand& read) {
      const int64_t first = as_number(left(read));
      return Property::number(calculate(sign, first, as_number(right(read))));
    };
  }

  Condition sum() {
    Condition left = product();
    for (std::string_view sign; !(sign = take({"+", "-"})).empty();)
      left = arithmetic(sign, std::move(left), product());
    return left;
  }

  Condition product() {
    Condition left = atom();
    for (std::string_view sign; !(sign = take({"*", "//", "%"})).empty();)
      left = arithmetic(sign, std::move(left), atom());
    return left;
  }

  Condition atom() {
    if (!take({"-"}).empty()) return arithmetic("-", constant(Property::number(0)), atom());
    if (!take({"("}).empty()) return bracketed(")");
    if (!take({"["}).empty()) return bracketed("]");
    if (const auto truth = take({"True", "False"}); !truth.empty())
      return constant(Property::truth(truth == "True"));
    if (rest_.starts_with('"') || rest_.starts_with('\'')) {
      const size_t length = bracketed_length(rest_);
      if (length == 0) refuse();
      const std::string text(rest_.substr(1, length - 2));
      rest_.remove_prefix(length);
      return constant(Property::str(text));
    }
    const std::string text = operand();
    const auto number = parse_unsigned(text, text.starts_with("0x") ? 16 : 10);
    if (number) return constant(Property::number(static_cast<int64_t>(*number)));
    return [text](const ReadOperand& read) { return read(text); };
  }

  Condition bracketed(std::string_view closing) {
    std::vector<Condition> items;
    bool is_tuple = closing == "]";
    while (take({closing}).empty()) {
      items.push_back(alternatives());
      if (!take({","}).empty()) {
        is_tuple = true;
      } else if (!rest_.starts_with(closing)) {
        refuse();
      }
    }
    if (!is_tuple && items.size() == 1) return items.front();
    return [items](const ReadOperand& read) {
      std::vector<int64_t> numbers;
      numbers.reserve(items.size());
      for (const Condition& item : items) numbers.push_back(as_number(item(read)));
      return Property::tuple(std::move(numbers));
    };
  }

  // A name with all that follows it closely, in Python or C++: this->weights[0].size(1).
  std::string operand() {
    if (rest_.empty() || !is_name_letter(rest_.front())) refuse();
    size_t end = 0;
    while (end < rest_.size()) {
      const std::string_view next = rest_.substr(end);
      size_t length = is_name_letter(next.front()) || next.starts_with('.') ? 1 : 0;
      if (next.starts_with("->") || next.starts_with("::")) length = 2;
      if (next.starts_with('[') || next.starts_with('(')) length = bracketed_length(next);
      if (length == 0) break;
      end += length;
    }
    std::string text(rest_.substr(0, end));
    rest_.remove_prefix(end);
    return text;
  }

  std::string_view rest_;
};

}  // namespace

Condition parse_condition(std::string_view text) {
  if (text.size() > kLongestCondition)
    throw Error("a condition can have at most {} characters.", with_commas(kLongestCondition));
  return ConditionParser(text).whole();
}

}  // namespace pyext
