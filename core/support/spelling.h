#pragma once

#include <set>
#include <string>
#include <string_view>
#include <vector>

namespace pyext {

// Collects the names that a mistyped word may have meant.
class Suggestions {
 public:
  explicit Suggestions(std::string_view word);

  // `name` is compared with the word, and `shown` is suggested.
  void consider(std::string_view name, std::string_view shown);
  void consider(std::string_view name) { consider(name, name); }
  bool is_near(std::string_view name) const { return distance(name) <= most_edits_; }

  // " Did you mean a or b?", nearest first; empty if nothing is near.
  std::string question() const;

 private:
  size_t distance(std::string_view name) const;

  std::string word_;
  size_t most_edits_;
  std::set<std::pair<size_t, std::string>> near_;
};

}  // namespace pyext
