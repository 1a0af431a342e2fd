#pragma once

// watch-tensor: hardware watchpoints on a few elements of an array.
//
// The debugger reports each write to a watched word. This class compares the elements with what
// they were, and stops the program if one differs. Memory outlives its array, so it first checks
// that the array's owner still has that memory. A spare watchpoint on the owner tells of its end
// even if a new array then gets the same addresses.

#include <string>
#include <vector>

#include "control/guard.h"
#include "control/watches.h"
#include "inspect/tensor/view.h"

namespace pyext::control {

// The aligned words of 1, 2, 4 and 8 bytes that cover exactly these bytes, in address order.
std::vector<AddressRange> aligned_words(std::vector<AddressRange> ranges);

class ElementWatches final : public Watches {
 public:
  // These three return what to tell the user. They throw an Error, and then change nothing.
  std::string add(const std::string& expression, const tensor::View& view, Host& host);
  // All, if there are no numbers.
  std::string remove(const std::vector<int>& numbers, Host& host);
  std::string list(Host& host);

  // For kWritten and kWriter.
  Action on_event(const Event& event, Host& host);

  bool is_active() const override { return false; }
  void update(Host& host, bool libraries_changed) override;
  void add_traps(std::vector<Address>& /*out*/) const override {}
  bool has_trap(Address /*pc*/) const override { return false; }
  Action on_trap(Address /*pc*/, Host& /*host*/) override { return {}; }
  void process_ended() override;

 private:
  struct Element {
    std::string name;
    Address address;
    std::vector<std::byte> value;  // when it was last seen
  };
  struct Mark {
    Address address;
    Address value;
  };
  struct Watch {
    int number = 0;
    std::string expression;
    tensor::View view;
    std::vector<Element> elements;  // in row-major order
    std::vector<AddressRange> words;
    std::vector<Mark> marks;  // those of view.owner_marks that have a watchpoint
    int hits = 0;
  };

  static bool is_gone(const Watch& watch, Host& host);
  std::vector<AddressRange> words(bool with_marks) const;
  void fit_marks(size_t room);
  std::string drop_ended(Host& host);
  std::string drop_disarmed(Host& host);
  Action on_write(Address word, Host& host);

  std::vector<Watch> watches_;
  std::vector<AddressRange> armed_;
  int last_number_ = 0;
  Guard guard_;
};

}  // namespace pyext::control
