#pragma once

#include <map>
#include <memory>
#include <vector>

#include "control/controller.h"

namespace pyext::control {

// The processes in one debugger. Each has a Host and a Controller of its own, and they share the
// Requests and the files that have been opened. The debugger works on one process at a time, so a
// Host may be used only while its process is the selected one.
class Processes {
 public:
  struct Member {
    Member(Processes& all, DebuggedProcess process)
        : host(all.debugger_, all.binaries_), controller(all.requests_, process) {}

    Host host;
    Controller controller;
  };

  explicit Processes(Debugger& debugger) : debugger_(debugger) {}

  // It is made at first use.
  Member& selected();
  bool is_in_turn() const;
  // The debugger's numbers for those that have yet to hear of a change to the Requests.
  std::vector<int> behind() const;
  // Forgets the children that have ended or were released. Call it outside any turn.
  void drop_ended_children();

 private:
  Debugger& debugger_;
  std::shared_ptr<BinaryCache> binaries_ = std::make_shared<BinaryCache>();
  std::shared_ptr<Requests> requests_ = std::make_shared<Requests>();
  std::map<int, Member> members_;
};

}  // namespace pyext::control
