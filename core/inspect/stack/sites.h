#pragma once

#include <map>
#include <memory>
#include <set>
#include <tuple>
#include <unordered_map>
#include <vector>

#include "inspect/cpython/source.h"
#include "inspect/stack/capture.h"
#include "inspect/stack/conventions.h"
#include "inspect/stack/stack.h"

namespace pyext {

using SitePtr = std::shared_ptr<const Site>;

// The native site `named` with its file and line, after the calls that are inlined at `pc`. Empty
// if there is no DWARF for it.
std::vector<Site> locate_site(const Site& named, Address pc, Library& library,
                              const Library* interpreter, const Conventions& conventions,
                              cpython::Sources& sources);

// Distributions compress the C library's DWARF. Other work can be done while that is unpacked.
void begin_unpacking_debug_info(Process& process, const Capture& capture);

// Turns captured frames into Sites, one for each place.
class Sites {
 public:
  // Names all native frames of `capture`, in one pass over each library's symbols.
  Sites(Process& process, const Library* interpreter, const Conventions& conventions,
        const Capture& capture);

  // From the symbol table alone.
  const SitePtr& named(const NativeFrame& frame) const;
  // With files, lines and inlined calls, innermost first, if there is DWARF. That can be slow.
  const std::vector<SitePtr>& located(const NativeFrame& frame);

  // Locates the frames whose DWARF is not being unpacked. It saves time if all will be located.
  void locate_ahead(const Capture& capture);

  // Where the frame's function starts; null if it has no symbol.
  Address entry(const NativeFrame& frame) const { return native_.at(frame.instruction()).entry; }

  const SitePtr& annotated(const SitePtr& native, const Annotations& annotations);

  const SitePtr& python(const cpython::Frame& frame, int64_t interpreter,
                        const Annotations& annotations);

  // On the libraries and sources whose files could not be used as they are.
  std::vector<std::string> notes() const;

 private:
  struct Native {
    SitePtr named;
    Address entry;
    std::vector<SitePtr> located;
  };

  // Two calls on one line are one place.
  SitePtr share(Site site);
  void name_all(Library& library, const std::map<uint64_t, const NativeFrame*>& frames);
  void set_name(Site& site, std::string demangled, Library& library) const;

  Process& process_;
  const Library* interpreter_;
  const Conventions& conventions_;
  cpython::Sources sources_;
  std::set<std::string>
      without_files_;              // the libraries that have frames, but only exported symbols
  std::set<std::string> missing_;  // those of a core that have not even that
  std::unordered_map<Address, Native> native_;
  std::map<std::pair<SitePtr, Annotations>, SitePtr> annotated_;
  std::map<std::tuple<const cpython::Code*, int, int64_t, Annotations>, SitePtr> python_;
  std::map<std::tuple<std::string, std::string, std::string, int, uint64_t, bool>, SitePtr> shared_;
};

}  // namespace pyext
