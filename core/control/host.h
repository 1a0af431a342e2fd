#pragma once

#include <memory>
#include <optional>
#include <string>

#include "control/action.h"
#include "control/transaction.h"
#include "inspect/report/style.h"
#include "inspect/target/debugger.h"
#include "inspect/values/program.h"

namespace pyext::control {

// The Python frame that the user chose. It holds while the debugger's own choice stays as it was.
struct Selection {
  int tid = 0;
  Address frame;
  Address debugger_frame;
  bool outlasts_stop = false;  // py-eval has run the program, and has put this back
};

// A debugger, together with one Program that it debugs. It decides when a new Stop begins.
class Host {
 public:
  // One command or event. Within a turn, stop() keeps giving the same Stop, even if the debugger
  // calls back meanwhile, as for a pretty-printer.
  class Turn {
   public:
    // A turn gets a new Stop, so that it also sees a new sysroot or a layout that was just made.
    Turn(Host& host, Style style);
    ~Turn() { host_.in_turn_ = host_.pinned_ = false; }
    Turn(const Turn&) = delete;
    Turn& operator=(const Turn&) = delete;

   private:
    Host& host_;
  };

  explicit Host(Debugger& debugger,
                std::shared_ptr<BinaryCache> binaries = std::make_shared<BinaryCache>())
      : debugger_(debugger), binaries_(std::move(binaries)) {}

  Debugger& debugger() { return debugger_; }
  BinaryCache& binaries() { return *binaries_; }
  const Style& colours() const { return style_; }
  bool is_in_turn() const { return in_turn_; }

  bool has_process() { return debugger_.origin().has_value(); }
  bool is_core() { return !debugger_.origin().value_or(Origin{}).core_path.empty(); }

  // These two throw an Error if there is no process. Outside a turn, the Stop is kept until the
  // program runs, but memory is read anew, as the user may have changed it.
  Stop& stop();
  int selected_thread();
  // That of the process, or of this machine if there is none yet.
  const Architecture& architecture() {
    return has_process() ? stop().process().architecture() : host_architecture();
  }

  // It is forgotten when the program runs.
  Selection& selection() { return selection_; }

 private:
  Stop& begin_stop(uint64_t count);

  Debugger& debugger_;
  std::shared_ptr<BinaryCache> binaries_;
  Style style_;
  std::unique_ptr<Target> target_;
  std::optional<Program> program_;
  Stop* stop_ = nullptr;  // null once it is out of date
  uint64_t stop_count_ = 0;
  Selection selection_;
  bool in_turn_ = false;
  bool pinned_ = false;  // this turn has used stop_
};

Transaction begin_change(Host& host);

}  // namespace pyext::control
