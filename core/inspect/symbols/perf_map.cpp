#include "inspect/symbols/perf_map.h"

#include <unistd.h>

#include <algorithm>
#include <charconv>

#include "inspect/target/target_files.h"
#include "support/log.h"
#include "support/text.h"

namespace pyext {
namespace {

std::optional<uint64_t> take_hexadecimal(std::string_view& line) {
  std::string_view word = take_word(line);
  if (word.starts_with("0x")) word.remove_prefix(2);
  uint64_t value = 0;
  const auto [end, error] = std::from_chars(word.begin(), word.end(), value, 16);
  return error == std::errc() && end == word.end() ? std::optional(value) : std::nullopt;
}

// Anyone may write to /tmp, and nobody removes these files, whose pids come round again.
std::optional<File> open_perf_map(Target& target) {
  constexpr int64_t kClockSlack = 2'000'000'000;
  const ProcessInfo info = target.info();
  auto file = target.files().open(fmt::format("/tmp/perf-{}.map", target.own_thread_id(info.pid)));
  if (!file) return std::nullopt;
  const std::optional<User> user = target.files().user();
  const bool is_own = file->owner() == 0 || file->owner() == (user ? user->uid : ::geteuid());
  // That time is the start of a live process, and the end of one that has left a core.
  const int64_t later_by = info.loaded_by_ns == 0 ? 0 : file->id().modified_ns - info.loaded_by_ns;
  const bool fits = target.identity().empty() ? later_by < kClockSlack : later_by > -kClockSlack;
  if (is_own && fits) return file;
  log::debug("rejected {}: it is of another {}", file->path(), is_own ? "process" : "user");
  return std::nullopt;
}

}  // namespace

std::vector<std::string> names_in_perf_map(Target& target,
                                           std::span<const Address> sorted_addresses) {
  constexpr size_t kLargestMap = size_t{256} << 20;
  constexpr size_t kLongestName = 4096;
  std::vector<std::string> names(sorted_addresses.size());
  const auto file = names.empty() ? std::nullopt : open_perf_map(target);
  if (!file || file->size() > kLargestMap) return names;
  const std::string text = file->read_all(kLargestMap);
  // A line with no end is still being written. Where memory is used again, the last line stands.
  for (size_t begin = 0, end = 0; (end = text.find('\n', begin)) != std::string::npos;
       begin = end + 1) {
    std::string_view line = std::string_view(text).substr(begin, end - begin);
    const auto start = take_hexadecimal(line);
    const auto size = take_hexadecimal(line);
    if (!start || !size) continue;
    for (auto at = std::ranges::lower_bound(sorted_addresses, Address(*start));
         at != sorted_addresses.end() && at->value() - *start < *size; ++at)
      names[static_cast<size_t>(at - sorted_addresses.begin())] =
          trim(line).substr(0, kLongestName);
  }
  return names;
}

}  // namespace pyext
