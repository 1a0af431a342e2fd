#include "inspect/report/pieces.h"

#include <fmt/format.h>
#include <zlib.h>

#include <utility>

#include "support/text.h"

namespace pyext {
namespace {

// "pyext-piece-1 CHECKSUM WRITER INDEX COUNT TEXT.", below srun's limit of 1,024 bytes a line.
constexpr std::string_view kMark = "pyext-piece-1 ";
constexpr size_t kField = 9;
constexpr size_t kTextLength = 900;
constexpr size_t kLength = kMark.size() + (4 * kField) + kTextLength + 1;
constexpr size_t kMostHeads = 100'000;

uint64_t checksum(std::string_view text) {
  return ::crc32_z(0, reinterpret_cast<const unsigned char*>(text.data()), text.size());
}

}  // namespace

std::vector<std::string> cut_into_pieces(std::string_view text, uint32_t writer) {
  text = trim(text);
  const size_t count = (text.size() + kTextLength - 1) / kTextLength;
  std::vector<std::string> lines;
  for (size_t i = 0; i < count; ++i) {
    const std::string body = fmt::format("{:08x} {:08x} {:08x} {:<{}}.", writer, i, count,
                                         text.substr(i * kTextLength, kTextLength), kTextLength);
    lines.push_back(fmt::format("{}{:08x} {}\n", kMark, checksum(body), body));
  }
  return lines;
}

bool PieceJoiner::accept(std::string_view piece) {
  if (!piece.starts_with(kMark)) return false;
  piece.remove_prefix(kMark.size());
  const auto field = [&](size_t i) {
    return parse_unsigned(piece.substr(i * kField, kField - 1), 16).value_or(0);
  };
  if (field(0) != checksum(piece.substr(kField))) return false;
  auto& parts = texts_[field(1)];
  parts[field(2)] = piece.substr(4 * kField, kTextLength);
  if (parts.size() < field(3)) return true;
  std::string& whole = whole_.emplace();
  for (const auto& [index, part] : parts) whole += part;
  texts_.erase(field(1));
  return true;
}

// A block holds several lines. So a line is a piece or the tail of one, perhaps after another's
// head.
bool PieceJoiner::add_line(std::string_view line) {
  size_t used = line.size() >= kLength && accept(line.substr(line.size() - kLength)) ? kLength : 0;
  bool found = used > 0;
  for (auto head = heads_.begin(); !found && head != heads_.end(); ++head) {
    used = kLength - head->first;
    found = used <= line.size() &&
            accept(std::string(head->second).append(line.substr(line.size() - used)));
    if (!found) continue;
    heads_.erase(head);
    break;
  }
  if (!found) return line.starts_with(kMark);
  const std::string_view head = line.substr(0, line.size() - used);
  if (!head.empty() && head.size() <= kLength && kMark.starts_with(head.substr(0, kMark.size())))
    heads_.emplace(head.size(), head);
  if (heads_.size() > kMostHeads) heads_.erase(heads_.begin());
  return true;
}

std::optional<std::string> PieceJoiner::take_whole() {
  return std::exchange(whole_, std::nullopt);
}

size_t PieceJoiner::drop_unfinished() {
  heads_.clear();
  return std::exchange(texts_, {}).size();
}

}  // namespace pyext
