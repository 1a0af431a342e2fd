#include "frontends/dap/job_output.h"

#include <fcntl.h>
#include <termios.h>
#include <unistd.h>

#include <array>

#include "support/error.h"
#include "support/utf8.h"

namespace pyext::dap {

JobOutput::JobOutput(std::string_view category)
    : category_(category), ours_(::posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC | O_NONBLOCK)) {
  std::array<char, 64> name{};
  if (!ours_ || ::unlockpt(ours_.get()) != 0 ||
      ::ptsname_r(ours_.get(), name.data(), name.size()) != 0)
    throw Error("cannot make a terminal for the program's output: {}", errno_text(errno));
  path_ = name.data();
  theirs_ = Descriptor(::open(name.data(), O_RDWR | O_NOCTTY | O_CLOEXEC));
  termios modes{};
  ::tcgetattr(theirs_.get(), &modes);
  ::cfmakeraw(&modes);
  ::tcsetattr(theirs_.get(), TCSANOW, &modes);
}

std::string JobOutput::take() {
  constexpr size_t kMoreThanATerminalHolds = size_t{1} << 17;
  constexpr size_t kLongestCharacter = 4;
  std::string text = std::exchange(unfinished_, "");
  std::array<char, 4096> buffer{};
  while (text.size() < kMoreThanATerminalHolds) {
    const ssize_t count = ::read(ours_.get(), buffer.data(), buffer.size());
    if (count <= 0) break;
    text.append(buffer.data(), static_cast<size_t>(count));
  }
  for (size_t back = 1; back < kLongestCharacter && back <= text.size(); ++back) {
    const size_t start = text.size() - back;
    if (static_cast<uint8_t>(text[start]) < 0xc0) continue;
    if (!decode_utf8(std::string_view(text).substr(start))) unfinished_ = text.substr(start);
    break;
  }
  text.resize(text.size() - unfinished_.size());
  return text;
}

}  // namespace pyext::dap
