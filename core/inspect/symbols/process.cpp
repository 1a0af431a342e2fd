#include "inspect/symbols/process.h"

#include <utility>
#include "inspect/symbols/loader.h"

namespace pyext {

void Process::advance(Target& target) {
  target_ = &target;
  memory_.switch_to(target);
  c_runtime_.reset();
  const std::string before = std::exchange(identity_, "");
  const std::string now = target.identity();
  if (now.empty() || now != before) {
    lasting_.clear();
    libraries_.start_over(target);
  } else if (libraries_.refresh(target)) {
    lasting_.clear();
  }
  identity_ = now;
}

CRuntime& Process::c_runtime() {
  if (c_runtime_) return *c_runtime_;
  std::vector<std::string_view> names;
  for (const Library& library : libraries_.all()) {
    if (library.is_loaded()) names.push_back(library.name());
  }
  c_runtime_ = make_c_runtime(names, memory_, [this](std::string_view symbol, bool local_too) {
    return find_in_c_runtime(*this, symbol, local_too);
  });
  return *c_runtime_;
}

}  // namespace pyext
