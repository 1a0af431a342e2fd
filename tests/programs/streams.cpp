// Uses the parts of a C++ runtime that break when a process has two.

#include <exception>
#include <sstream>
#include <stdexcept>

extern "C" int format_number(long number) {
  std::ostringstream text;
  text << number;
  return static_cast<int>(text.str().size());
}

extern "C" int write_from(const char* bytes) {
  std::ostringstream text;
  text.write(bytes, 64);
  return 0;
}

extern "C" int throw_again() {
  try {
    std::rethrow_exception(std::make_exception_ptr(std::runtime_error("no rows")));
  } catch (const std::exception&) {
    return 1;
  }
}

extern "C" void throw_uncaught() {
  throw std::runtime_error("no rows");
}
