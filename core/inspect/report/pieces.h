#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

// A launcher forwards its tasks' output in blocks, and mixes them in the middle of a line. A report
// gets through that as short lines of one length, each with its writer, its place and a checksum.
namespace pyext {

// Each is to be written by one system call. `text` has no line break but at its end.
std::vector<std::string> cut_into_pieces(std::string_view text, uint32_t writer);

class PieceJoiner {
 public:
  // Returns false if the line has no piece.
  bool add_line(std::string_view line);
  // A text whose last piece has come.
  std::optional<std::string> take_whole();
  // Forgets the texts that lack a piece, and returns how many there were.
  size_t drop_unfinished();

 private:
  bool accept(std::string_view piece);

  // Of lines that another writer's block has cut, by length. All start alike, so the shortest that
  // fits is the right one.
  std::multimap<size_t, std::string> heads_;
  std::map<uint64_t, std::map<uint64_t, std::string>> texts_;
  std::optional<std::string> whole_;
};

}  // namespace pyext
