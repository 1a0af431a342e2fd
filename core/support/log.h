#pragma once

// pyext's own log, for finding out why it could not read something.
//
// It is off unless PYEXT_LOG asks for it, as in `debug` or `unwind=debug,symbols=trace`. A line's
// topic is the folder of the source file that wrote it, so a caller names none:
//
//   log::debug("rejected {}: its build id differs", path);
//
// Lines go to standard error. That stream can be full, and a paused target must never wait for it,
// so whoever holds a target uses a Delay or a Redirect.

#include <fmt/format.h>

#include <cstdint>
#include <exception>
#include <functional>
#include <source_location>
#include <string>
#include <string_view>
#include <type_traits>

namespace pyext::log {

enum class Level : uint8_t {
  kOff,
  kDebug,  // what pyext rejected or could not read, and what it chose
  kTrace,  // also the misses of searches, of which a healthy target has many
};

// Applies a value of PYEXT_LOG. Call it before a second thread starts. A value that makes no sense
// turns the log off, and gets one line that says why.
void configure(std::string_view setting);

// For a forked child, whose standard error may be closed and whose locks may be held.
void turn_off();

bool is_on(Level level, std::source_location where);
void write(std::source_location where, std::string_view message);

// A format string, and the place of the call that passes it.
template <class... Args>
struct Format {
  template <class Text>
  // NOLINTNEXTLINE(google-explicit-constructor)
  consteval Format(const Text& literal, std::source_location call = std::source_location::current())
      : text(literal), where(call) {}

  fmt::format_string<const Args&...> text;
  std::source_location where;
};

template <class... Args>
void at(Level level, Format<std::type_identity_t<Args>...> format, const Args&... args) {
  if (is_on(level, format.where)) write(format.where, fmt::format(format.text, args...));
}

template <class... Args>
void debug(Format<std::type_identity_t<Args>...> format, const Args&... args) {
  at<Args...>(Level::kDebug, format, args...);
}

template <class... Args>
void trace(Format<std::type_identity_t<Args>...> format, const Args&... args) {
  at<Args...>(Level::kTrace, format, args...);
}

// For an error that the caller goes on from. Logs "could not `what`: REASON" at the debug level.
void failure(std::string_view what, const std::exception& error,
             std::source_location where = std::source_location::current());

// While one exists, lines are kept in memory. The last one to end writes them.
class Delay {
 public:
  Delay();
  ~Delay();
  Delay(const Delay&) = delete;
  Delay& operator=(const Delay&) = delete;
};

// While one exists, lines go to `writer`, which must not log.
class Redirect {
 public:
  using Writer = std::function<void(const std::string&)>;
  explicit Redirect(Writer writer);
  ~Redirect();
  Redirect(const Redirect&) = delete;
  Redirect& operator=(const Redirect&) = delete;

 private:
  Writer outer_;
};

}  // namespace pyext::log
