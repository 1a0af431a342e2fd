#include "support/log.h"

#include <fcntl.h>
#include <fmt/ranges.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <map>
#include <mutex>
#include <utility>

#include "support/error.h"
#include "support/file.h"
#include "support/text.h"

namespace pyext::log {
namespace {

constexpr size_t kMostDelayedBytes = size_t{16} << 20;

using Levels = std::map<std::string_view, Level>;  // by topic; one that is missing is off

struct State {
  Levels levels;
  std::mutex mutex;  // for what follows
  Redirect::Writer writer;
  int delays = 0;
  std::string delayed;
  uint64_t dropped = 0;
};

State& state() {
  static State instance;
  return instance;
}

Level level_named(std::string_view name) {
  if (name == "off") return Level::kOff;
  if (name == "debug") return Level::kDebug;
  if (name == "trace") return Level::kTrace;
  throw Error("'{}' is not a level. Give off, debug or trace, or TOPIC=LEVEL as in unwind=debug",
              name);
}

// A topic's own level wins over the general one, in whichever order they come.
Levels parse_levels(std::string_view setting) {
  const auto topics = split(PYEXT_LOG_TOPICS, ' ');
  Levels levels;
  Level general = Level::kOff;
  for (const std::string_view part : split(setting, ',')) {
    const size_t equals = part.find('=');
    if (equals == std::string_view::npos) {
      if (!trim(part).empty()) general = level_named(trim(part));
      continue;
    }
    const std::string_view name = trim(part.substr(0, equals));
    const auto topic = std::ranges::find(topics, name);
    if (topic == topics.end())
      throw Error("'{}' is not a topic. The topics are {}", name, fmt::join(topics, ", "));
    levels[*topic] = level_named(trim(part.substr(equals + 1)));
  }
  for (const std::string_view topic : topics) levels.try_emplace(topic, general);
  std::erase_if(levels, [](const auto& entry) { return entry.second == Level::kOff; });
  return levels;
}

std::string_view topic_of(std::source_location where) {
  return base_name(directory_name(where.file_name()));
}

// The caller holds the mutex.
void emit(State& log, const std::string& lines) {
  if (log.writer) {
    log.writer(lines);
  } else {
    std::fputs(lines.c_str(), stderr);
  }
}

void add_line(const std::string& line) {
  State& log = state();
  const std::scoped_lock lock(log.mutex);
  if (log.delays == 0) {
    emit(log, line);
  } else if (log.delayed.size() < kMostDelayedBytes) {
    log.delayed += line;
  } else {
    ++log.dropped;
  }
}

}  // namespace

void configure(std::string_view setting) {
  turn_off();
  // If standard error is closed, the next file that pyext opens takes its number.
  if (setting.empty() || ::fcntl(STDERR_FILENO, F_GETFD) < 0) return;
  try {
    state().levels = parse_levels(setting);
  } catch (const Error& error) {
    add_line(fmt::format("pyext: PYEXT_LOG is ignored: {}.\n", printable(error.what())));
  }
}

void turn_off() {
  state().levels.clear();
}

bool is_on(Level level, std::source_location where) {
  const Levels& levels = state().levels;
  if (levels.empty()) return false;
  const auto found = levels.find(topic_of(where));
  return found != levels.end() && found->second >= level;
}

void write(std::source_location where, std::string_view message) {
  const int number = errno;  // The caller may still need it.
  add_line(fmt::format("pyext log: {}: {} ({}:{})\n", topic_of(where), printable(message),
                       base_name(where.file_name()), where.line()));
  errno = number;
}

void failure(std::string_view what, const std::exception& error, std::source_location where) {
  if (is_on(Level::kDebug, where))
    write(where, fmt::format("could not {}: {}", what, error.what()));
}

Delay::Delay() {
  const std::scoped_lock lock(state().mutex);
  ++state().delays;
}

Delay::~Delay() {
  State& log = state();
  const std::scoped_lock lock(log.mutex);
  if (--log.delays > 0 || log.delayed.empty()) return;
  if (const uint64_t dropped = std::exchange(log.dropped, 0); dropped > 0)
    log.delayed += fmt::format("pyext log: dropped {}\n", count_of(dropped, "more line"));
  emit(log, std::exchange(log.delayed, ""));
}

Redirect::Redirect(Writer writer) {
  const std::scoped_lock lock(state().mutex);
  outer_ = std::exchange(state().writer, std::move(writer));
}

Redirect::~Redirect() {
  const std::scoped_lock lock(state().mutex);
  state().writer = std::move(outer_);
}

}  // namespace pyext::log
