#include "control/throw_watches.h"

#include <algorithm>

#include "control/python_place.h"
#include "inspect/diagnose/exceptions.h"
#include "support/text.h"

namespace pyext::control {
namespace {

bool wants(const Patterns::Entry& entry, const diagnose::Exception& exception) {
  const DynamicType& type = exception.type;
  if (starts_with_any(type.name, from_all_packs(&Knowledge::routine_exceptions)))
    return !entry.pattern.empty() && type.name.ends_with(entry.pattern);
  return entry.matches(exception.text()) || type.is_a(entry.pattern);
}

}  // namespace

void ThrowWatches::update(Host& host, bool libraries_changed) {
  if (patterns_->empty()) {
    traps_.clear();
  } else if (libraries_changed && host.has_process()) {
    traps_.update(host.stop().process());
  }
}

std::unique_ptr<Watches> ThrowWatches::for_another_process() const {
  auto other = std::make_unique<ThrowWatches>();
  other->patterns_ = patterns_;
  return other;
}

Action ThrowWatches::on_trap(Address /*pc*/, Host& host) {
  Process& process = host.stop().process();
  const Registers registers = process.target().registers(host.selected_thread());
  const diagnose::Exception exception =
      diagnose::read_exception(process, registers.argument(0), registers.argument(1));
  const auto entry = std::ranges::find_if(
      patterns_->all(), [&](const Patterns::Entry& each) { return wants(each, exception); });
  if (entry == patterns_->all().end()) return {};
  ++entry->hits;
  return {{ExceptionThrown{entry->number, exception}}, python_place(host)};
}

}  // namespace pyext::control
