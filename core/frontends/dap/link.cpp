#include "frontends/dap/link.h"

#include <fcntl.h>
#include <poll.h>

namespace pyext::dap {

Link::Link(int descriptor) : socket_(descriptor) {
  ::fcntl(descriptor, F_SETFD, FD_CLOEXEC);
}

void Link::send(const Json& message) {
  const std::string bytes = framed(message);
  const std::scoped_lock lock(sending_);
  write_all(descriptor(), bytes);
}

bool Link::await_input(std::chrono::milliseconds longest) const {
  pollfd input{descriptor(), POLLIN, 0};
  return ::poll(&input, 1, static_cast<int>(longest.count())) > 0;
}

void Link::receive() {
  is_closed_ = !reader_.read_from(descriptor());
  while (std::optional<Json> request = reader_.take()) requests_.push_back(std::move(*request));
}

}  // namespace pyext::dap
