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

std::vector<std::string_view> throwing_functions(bool in_c_runtime) {
  std::vector<std::string_view> functions;
  if (!in_c_runtime) functions.emplace_back("__cxa_throw");
  for (const ThrowPoint& point : from_all_packs(&Knowledge::throw_points)) {
    if (point.is_in_c_runtime == in_c_runtime) functions.push_back(point.function);
  }
  return functions;
}

std::optional<diagnose::Exception> thrown_at(std::string_view function, Process& process,
                                             const Registers& registers) {
  if (function == "__cxa_throw")
    return diagnose::read_exception(process, registers.argument(0), registers.argument(1));
  for (const ThrowPoint& point : from_all_packs(&Knowledge::throw_points)) {
    if (auto thrown = point.function == function ? point.read(process, registers) : std::nullopt)
      return diagnose::Exception{{std::move(thrown->type)}, std::move(thrown->message)};
  }
  return std::nullopt;
}

}  // namespace

ThrowWatches::ThrowWatches() : traps_(throwing_functions(false), throwing_functions(true)) {}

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

Action ThrowWatches::on_trap(Address pc, Host& host) {
  Process& process = host.stop().process();
  const Registers registers = process.target().registers(host.selected_thread());
  const auto thrown = thrown_at(traps_.symbol_at(pc), process, registers);
  if (!thrown) return {};
  const diagnose::Exception& exception = *thrown;
  const auto entry = std::ranges::find_if(
      patterns_->all(), [&](const Patterns::Entry& each) { return wants(each, exception); });
  if (entry == patterns_->all().end()) return {};
  ++entry->hits;
  return {{ExceptionThrown{entry->number, exception}}, python_place(host)};
}

}  // namespace pyext::control
