#include "inspect/cpython/source.h"

#include <iconv.h>

#include <algorithm>
#include <bit>
#include <cctype>

#include "inspect/target/target_files.h"
#include "support/log.h"
#include "support/text.h"

namespace pyext::cpython {
namespace {

constexpr size_t kLargestSource = size_t{32} << 20;

// PEP 263: "coding:" or "coding=" in a comment on one of the first two lines.
std::string declared_encoding(const std::vector<std::string>& lines) {
  for (size_t i = 0; i < std::min<size_t>(lines.size(), 2); ++i) {
    const std::string_view line = trim(lines[i]);
    const size_t at = std::min(line.find("coding:"), line.find("coding="));
    if (!line.starts_with('#') || at == std::string_view::npos) continue;
    std::string name;
    for (const char c : trim(line.substr(at + std::string_view("coding:").size()))) {
      const auto letter = static_cast<unsigned char>(c);
      if (!std::isalnum(letter) && c != '-' && c != '_' && c != '.') break;
      name += c == '_' ? '-' : static_cast<char>(std::tolower(letter));
    }
    // iconv knows "latin1", and Python users write "latin-1".
    if (name.starts_with("latin-")) name.erase(5, 1);
    return name;
  }
  return "";
}

// A line that does not convert stays as it is.
void convert(std::vector<std::string>& lines, const std::string& encoding) {
  iconv_t converter = iconv_open("UTF-8", encoding.c_str());
  if (std::bit_cast<intptr_t>(converter) == -1) return;
  for (std::string& line : lines) {
    std::string converted(line.size() * 4, '\0');
    char* in = line.data();
    char* out = converted.data();
    size_t in_left = line.size();
    size_t out_left = converted.size();
    iconv(converter, &in, &in_left, &out, &out_left);
    if (in_left == 0) line = converted.substr(0, converted.size() - out_left);
  }
  iconv_close(converter);
}

}  // namespace

std::vector<std::string> decode_source(std::string_view content) {
  constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";
  if (content.starts_with(kByteOrderMark)) content.remove_prefix(kByteOrderMark.size());
  std::vector<std::string> lines;
  while (!content.empty()) {
    const auto end = static_cast<size_t>(
        std::ranges::find_if(content, [](char c) { return c == '\n' || c == '\r'; }) -
        content.begin());
    lines.emplace_back(content.substr(0, end));
    content.remove_prefix(end);
    content.remove_prefix(content.starts_with("\r\n") ? 2 : std::min<size_t>(content.size(), 1));
  }
  const std::string encoding = declared_encoding(lines);
  if (!encoding.empty() && !encoding.starts_with("utf")) convert(lines, encoding);
  return lines;
}

const std::vector<std::string>& Sources::lines(const std::string& path) {
  const auto [entry, is_new] = files_.try_emplace(path);
  if (!is_new || path.starts_with('<')) return entry->second;
  if (const auto file = target_.files().open(path)) {
    entry->second = decode_source(file->read_all(kLargestSource));
    if (loaded_by_ns_ != 0 && file->id().modified_ns > loaded_by_ns_) {
      notes_.push_back(path + " is newer than the process, so its source lines may be wrong.");
    }
  } else {
    log::debug("shows no lines of {}, as that file is missing or may not be read", path);
  }
  return entry->second;
}

std::string Sources::line(const std::string& path, int number) {
  const std::vector<std::string>& all = lines(path);
  if (number < 1 || static_cast<size_t>(number) > all.size()) return "";
  return std::string(trim(all[static_cast<size_t>(number) - 1]));
}

}  // namespace pyext::cpython
