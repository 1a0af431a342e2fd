#include "inspect/cpython/source.h"

#include <algorithm>
#include <array>
#include <cctype>

#include "inspect/target/target_files.h"
#include "support/best_effort.h"
#include "support/encodings.h"
#include "support/log.h"
#include "support/text.h"

namespace pyext::cpython {
namespace {

constexpr size_t kLargestSource = size_t{32} << 20;

constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";

// Removes the first line from `text`, and returns it without its end.
std::string_view take_line(std::string_view& text) {
  const std::string_view line(
      text.begin(), std::ranges::find_if(text, [](char c) { return c == '\n' || c == '\r'; }));
  text.remove_prefix(line.size());
  text.remove_prefix(text.starts_with("\r\n") ? 2 : std::min<size_t>(text.size(), 1));
  return line;
}

// iconv's name for one of Python's codecs. Python accepts Emacs's suffixes, as in "latin-1-unix".
std::string iconv_name(const std::string& name) {
  constexpr auto kSpellings =
      std::to_array<std::pair<std::string_view, std::string_view>>({{"utf8", "utf-8"},
                                                                    {"utf-8", "utf-8"},
                                                                    {"latin-1", "latin1"},
                                                                    {"iso-latin-1", "latin1"},
                                                                    {"iso-8859-1", "latin1"},
                                                                    {"mac-roman", "macintosh"},
                                                                    {"macroman", "macintosh"}});
  for (const auto& [python, iconv] : kSpellings) {
    if ((name + '-').starts_with(std::string(python) + '-')) return std::string(iconv);
  }
  constexpr auto kAliases =
      std::to_array<std::pair<std::string_view, std::string_view>>({{"u8", "utf-8"},
                                                                    {"utf", "utf-8"},
                                                                    {"cp65001", "utf-8"},
                                                                    {"latin", "latin1"},
                                                                    {"8859", "latin1"},
                                                                    {"iso8859", "latin1"},
                                                                    {"646", "ascii"},
                                                                    {"shiftjis", "sjis"},
                                                                    {"s-jis", "sjis"},
                                                                    {"ms949", "cp949"},
                                                                    {"ms950", "cp950"},
                                                                    {"ks-c-5601-1987", "euc-kr"}});
  for (const auto& [python, iconv] : kAliases) {
    if (name == python) return std::string(iconv);
  }
  return parse_unsigned(name) ? "cp" + name : name;  // A number is a code page.
}

// PEP 263: "coding:" or "coding=" in a comment on one of the first two lines, before any code.
std::string declared_encoding(std::string_view content) {
  for (int number = 1; number <= 2; ++number) {
    const std::string_view line = trim(take_line(content));
    if (!line.empty() && !line.starts_with('#')) break;
    const size_t at = std::min(line.find("coding:"), line.find("coding="));
    if (at == std::string_view::npos) continue;
    std::string name;
    for (const char c : trim(line.substr(at + std::string_view("coding:").size()))) {
      const auto letter = static_cast<unsigned char>(c);
      if (!std::isalnum(letter) && c != '-' && c != '_' && c != '.') break;
      name += c == '_' ? '-' : static_cast<char>(std::tolower(letter));
    }
    if (!name.empty()) return iconv_name(name);
  }
  return "utf-8";
}

// A template engine gives its code the template's name, but not its line numbers.
bool is_template(std::string_view path) {
  constexpr auto kExtensions = std::to_array<std::string_view>(
      {"html", "htm", "xml", "j2", "jinja", "jinja2", "sql", "yaml", "yml"});
  return std::ranges::count(kExtensions, path.substr(path.rfind('.') + 1)) > 0;
}

// True for "<module>", "<lambda>" and the like, which cannot be looked for.
bool defines(const std::vector<std::string>& lines, std::string_view name) {
  if (name.empty() || name.starts_with('<')) return true;
  const std::string function = fmt::format("def {}", name);
  const std::string class_body = fmt::format("class {}", name);
  return std::ranges::any_of(lines, [&](const std::string& line) {
    return contains(line, function) || contains(line, class_body);
  });
}

}  // namespace

std::vector<std::string> decode_source(std::string content) {
  if (content.starts_with(kByteOrderMark)) content.erase(0, kByteOrderMark.size());
  if (const std::string encoding = declared_encoding(content); encoding != "utf-8")
    content = as_utf8(std::move(content), encoding);
  std::vector<std::string> lines;
  for (std::string_view rest = content; !rest.empty();) lines.emplace_back(take_line(rest));
  return lines;
}

struct Sources::Loaded {
  std::string moved_to;  // empty if the file is at its own path
  std::vector<std::string> notes;
  std::vector<std::string> lines;

  friend Answer to_answer(const Loaded& loaded) {
    if (loaded.lines.empty() && loaded.notes.empty()) return {};
    Answer answer{{loaded.notes.size()}, {loaded.moved_to}};
    std::ranges::copy(loaded.notes, std::back_inserter(answer.texts));
    std::ranges::copy(loaded.lines, std::back_inserter(answer.texts));
    return answer;
  }

  friend void from_answer(const Answer& answer, Loaded& loaded) {
    loaded.moved_to = answer.text(0);
    for (size_t i = 1; i < answer.texts.size(); ++i)
      (i <= answer.number(0) ? loaded.notes : loaded.lines).push_back(answer.texts[i]);
  }
};

Sources::Loaded Sources::load(const std::string& path) {
  Loaded loaded;
  auto file = target_.files().open(path);
  const bool has_moved = !file && (file = target_.files().open_moved(path));
  if (!file) {
    log::debug("shows no lines of {}, as that file is missing or may not be read", path);
    return loaded;
  }
  best_effort("show the lines of " + path, loaded.notes,
              [&] { loaded.lines = decode_source(file->read_all(kLargestSource)); });
  if (has_moved) {
    loaded.moved_to = file->path();
  } else if (loaded_by_ns_ != 0 && file->id().modified_ns > loaded_by_ns_) {
    loaded.notes.push_back(path + " is newer than the process, so its source lines may be wrong.");
  }
  return loaded;
}

const std::vector<std::string>& Sources::lines(const std::string& path) {
  const auto [entry, is_new] = files_.try_emplace(path);
  if (!is_new || path.starts_with('<') || is_template(path)) return entry->second;
  Loaded loaded = target_.answers().ask("source", path, [&] { return load(path); });
  if (!loaded.moved_to.empty()) moved_[path] = std::move(loaded.moved_to);
  std::ranges::move(loaded.notes, std::back_inserter(notes_));
  return entry->second = std::move(loaded.lines);
}

// One note for each folder that has moved.
void Sources::note_moved(std::string_view from, std::string_view to) {
  do {
    from = directory_name(from);
    to = directory_name(to);
  } while (!directory_name(from).empty() && base_name(from) == base_name(to));
  std::string note = fmt::format(
      "The source lines for {}/ come from {}/, and are right only if those files are the same.",
      from, to);
  if (std::ranges::count(notes_, note) == 0) notes_.push_back(std::move(note));
}

std::string Sources::line(const std::string& path, int number, std::string_view function) {
  const std::vector<std::string>& all = lines(path);
  if (const auto moved = moved_.find(path); moved != moved_.end()) {
    if (!defines(all, function.substr(function.rfind('.') + 1))) {
      log::debug("{} is not {}, as it lacks {}", moved->second, path, function);
      files_[path].clear();
    }
    if (!all.empty()) note_moved(path, moved->second);
  }
  if (number < 1 || static_cast<size_t>(number) > all.size()) return "";
  return std::string(trim(all[static_cast<size_t>(number) - 1]));
}

}  // namespace pyext::cpython
