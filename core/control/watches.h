#pragma once

#include <memory>
#include <vector>

#include "control/host.h"

namespace pyext::control {

// The state of a command that stops the program at hidden breakpoints, such as break-on-throw. The
// command gets it from Controller::watches, changes it, and then calls Controller::arm.
class Watches {
 public:
  virtual ~Watches() = default;

  // Whether it waits for anything, so that pyext must follow the loading of libraries.
  virtual bool is_active() const = 0;
  // Finds its traps anew, if need be. Controller::arm calls it, so it runs after each event.
  virtual void update(Host& host, bool libraries_changed) = 0;
  virtual void add_traps(std::vector<Address>& out) const = 0;
  virtual bool has_trap(Address pc) const = 0;
  // The selected thread is at one of its traps.
  virtual Action on_trap(Address pc, Host& host) = 0;
  virtual void process_ended() = 0;
  // A new one that shares what the user has asked for. Null if that holds in one process only.
  virtual std::unique_ptr<Watches> for_another_process() const { return nullptr; }
};

}  // namespace pyext::control
