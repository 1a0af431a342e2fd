#include "control/host.h"

#include <utility>

#include "inspect/target/debugged_target.h"

namespace pyext::control {

Host::Turn::Turn(Host& host, Style style) : host_(host) {
  host.in_turn_ = true;
  host.style_ = style;
  host.stop_ = nullptr;
}

Stop& Host::stop() {
  if (pinned_) return *stop_;
  const uint64_t count = debugger_.stop_count();
  Stop& current = stop_ && count == stop_count_ ? *stop_ : begin_stop(count);
  current.process().memory().forget();
  pinned_ = in_turn_;
  return current;
}

Stop& Host::begin_stop(uint64_t count) {
  stop_ = nullptr;
  if (program_) program_->end_stop();
  target_ = target_of(debugger_, target_.get());
  if (program_) program_->advance(*target_);
  stop_ = &(program_ ? *program_ : program_.emplace(*target_, *binaries_)).stop();
  binaries_->drop_deleted();
  if (std::exchange(stop_count_, count) != count && !selection_.outlasts_stop) selection_ = {};
  return *stop_;
}

int Host::selected_thread() {
  stop();
  return debugger_.selected_thread();
}

Transaction begin_change(Host& host) {
  return {host.stop().process().memory(), [&host](Address address, const std::string& bytes) {
            host.debugger().write(address, bytes);
          }};
}

}  // namespace pyext::control
