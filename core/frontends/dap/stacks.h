#pragma once

#include <map>
#include <string>
#include <vector>

#include "frontends/dap/services.h"

namespace pyext::dap {

// The call stacks that the editor shows at one stop, and the ids of their frames.
class Stacks {
 public:
  explicit Stacks(Services& services) : services_(services) {}

  // Otherwise glue is left out.
  void show_glue(bool on) { shows_glue_ = on; }

  // Each takes a request's arguments and returns its response's body.
  Json stack_trace(const Json& arguments);
  Json source(const Json& arguments);

  // The id of the thread's innermost frame that has a source, or else of its innermost.
  int top_frame(int tid);
  // See StoppedProgram.
  void in_frame(int frame, const std::function<void(Context&, const Frame&)>& work);
  // Ends all ids. `led_thread` is one that a step or a breakpoint has just led to where it is.
  void forget(int led_thread = 0);
  // Those are about to run. Their stacks are read again, and the old ids stay as far as they can.
  void forget_other_threads(int tid) {
    std::erase_if(threads_, [&](const auto& entry) { return entry.first != tid; });
  }

 private:
  // One line of the editor's call stack.
  struct Row {
    int tid = 0;  // whose stack has the frame
    Frame frame;  // with no site, the row is only a label
    std::string label;
    bool is_dimmed = false;
    int device_level = 0;
    std::string path;  // the editor's; empty if there is no such file
    int kept_source = 0;
  };

  const Row& row(int id) const;
  std::span<const Row> rows_of(int tid);
  static void dim_inner_libraries(std::span<Row> rows);
  // `thread` is not `tid` if that has a GPU's thread in focus, whose kernel another has launched.
  void add_rows(int tid, const ThreadStack& thread, Stop& stop);
  void add_frames(int tid, std::span<const Frame> frames, Stop& stop);
  void find_source(Row& row, Stop& stop);
  Json describe(const Row& row) const;
  StackRequest request_for(int tid) const;

  Services& services_;
  bool shows_glue_ = false;
  int led_thread_ = 0;
  int first_id_ = 1;  // that of rows_[0]; ids are never used twice
  std::vector<Row> rows_;
  std::map<int, std::pair<size_t, size_t>> threads_;  // the position and count of their rows
  std::map<std::pair<int, std::string>, std::string> paths_;
  std::vector<std::string> kept_sources_;  // the texts of code that is in no file
};

}  // namespace pyext::dap
