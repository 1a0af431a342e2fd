#include "control/processes.h"

#include <algorithm>

namespace pyext::control {

Processes::Member& Processes::selected() {
  const DebuggedProcess process = debugger_.selected_process();
  return members_.try_emplace(process.number, *this, process).first->second;
}

bool Processes::is_in_turn() const {
  return std::ranges::any_of(members_,
                             [](const auto& entry) { return entry.second.host.is_in_turn(); });
}

std::vector<int> Processes::behind() const {
  std::vector<int> numbers;
  for (const auto& [number, member] : members_) {
    if (member.controller.is_behind()) numbers.push_back(number);
  }
  return numbers;
}

void Processes::drop_ended_children() {
  std::erase_if(members_, [](const auto& entry) { return entry.second.controller.is_over(); });
}

}  // namespace pyext::control
