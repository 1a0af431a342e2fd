#pragma once

// The little that the adapter must know of an expression's form, in Python or a native language.

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace pyext::dap {

bool is_name_character(char character);
bool is_identifier(std::string_view text);

// A name or something in parentheses, followed only by members and subscripts: `a->b[i].c`.
struct Chain {
  struct Link {
    bool is_member = false;
    std::string text;  // the member's name, or the subscript
    size_t end = 0;    // its position in the expression
  };

  std::string head;
  std::vector<Link> links;
};
std::optional<Chain> parse_chain(std::string_view expression);

// In parentheses, unless a member or a subscript can follow it as it is.
std::string as_operand(const std::string& expression);

// The longest chain at the end of the text; empty if there is none.
std::string_view last_chain(std::string_view text);

// Python for an item of something that has no subscript for it, by its position.
std::string item_of_copy(const std::string& iterable, uint64_t position);
// An assignment to such an item would change only the copy.
bool is_item_of_copy(std::string_view expression);

// Without the indentation that all lines share, as of code that was selected in an editor.
std::string dedented(std::string_view source);

}  // namespace pyext::dap
