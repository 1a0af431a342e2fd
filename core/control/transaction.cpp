#include "control/transaction.h"

#include "support/log.h"

namespace pyext::control {

Transaction::~Transaction() {
  try {
    for (; !undo_.empty(); undo_.pop_back()) undo_.back()();
  } catch (const std::exception& error) {
    log::failure("undo a change to the target", error);
    undo_.clear();  // The change that could not be undone may rest on the earlier ones.
  }
  memory_.forget();
}

void Transaction::write(Address address, const std::string& bytes) {
  memory_.forget();
  std::string before(bytes.size(), '\0');
  memory_.read(address, std::as_writable_bytes(std::span(before)));
  if (before == bytes) return;
  perform([&] { writer_(address, bytes); }, [this, address, before] { writer_(address, before); });
  memory_.forget();
}

void Transaction::perform(const std::function<void()>& apply, std::function<void()> undo) {
  undo_.push_back(std::move(undo));
  apply();
}

}  // namespace pyext::control
