#include "support/spelling.h"

#include <algorithm>
#include <cctype>
#include <cstdint>
#include <numeric>

namespace pyext {
namespace {

constexpr size_t kSuggested = 3;

bool same_letter(char a, char b) {
  return std::tolower(static_cast<unsigned char>(a)) == std::tolower(static_cast<unsigned char>(b));
}

}  // namespace

Suggestions::Suggestions(std::string_view word)
    : word_(word), most_edits_(std::clamp<size_t>((word.size() + 2) / 3, 1, 3)) {}

// Levenshtein's, but it gives up beyond most_edits_.
size_t Suggestions::distance(std::string_view name) const {
  if (std::max(name.size(), word_.size()) - std::min(name.size(), word_.size()) > most_edits_)
    return SIZE_MAX;
  std::vector<size_t> row(word_.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : name) {
    size_t diagonal = row[0]++;
    for (size_t i = 1; i < row.size(); ++i) {
      const size_t changed = diagonal + (same_letter(letter, word_[i - 1]) ? 0 : 1);
      diagonal = row[i];
      row[i] = std::min({changed, row[i] + 1, row[i - 1] + 1});
    }
    if (std::ranges::min(row) > most_edits_) return SIZE_MAX;
  }
  return row.back();
}

void Suggestions::consider(std::string_view name, std::string_view shown) {
  const size_t edits = distance(name);
  if (edits > most_edits_) return;
  near_.emplace(edits, shown);
  if (near_.size() > kSuggested) near_.erase(std::prev(near_.end()));
}

std::string Suggestions::question() const {
  std::string text;
  std::set<std::string> said;
  for (const auto& [edits, name] : near_) {
    if (edits > near_.begin()->first + 1 || !said.insert(name).second) continue;
    text.append(text.empty() ? " Did you mean " : " or ").append(name);
  }
  return text.empty() ? text : text + "?";
}

}  // namespace pyext
