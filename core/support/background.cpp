#include "support/background.h"

#include <csignal>
#include <memory>

namespace pyext {

std::future<void> in_background(std::function<void()> work) {
  sigset_t all;
  sigset_t before;
  ::sigfillset(&all);
  // A new thread inherits the mask.
  ::pthread_sigmask(SIG_BLOCK, &all, &before);
  const auto restore = [](const sigset_t* mask) { ::pthread_sigmask(SIG_SETMASK, mask, nullptr); };
  const std::unique_ptr<const sigset_t, decltype(restore)> on_exit(&before, restore);
  return std::async(std::launch::async | std::launch::deferred, std::move(work));
}

}  // namespace pyext
