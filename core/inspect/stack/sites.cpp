#include "inspect/stack/sites.h"

#include <unordered_set>

#include "inspect/stack/generated_sites.h"
#include "inspect/stack/wrappers.h"
#include "platform/runtime/names.h"
#include "support/interrupt.h"
#include "support/text.h"

namespace pyext {
namespace {

// One frame for each place.
std::map<Library*, std::vector<const NativeFrame*>> frames_by_library(Process& process,
                                                                      const Capture& capture) {
  std::map<Library*, std::vector<const NativeFrame*>> by_library;
  std::unordered_set<Address> seen;
  for (const CapturedThread& thread : capture.threads) {
    for (const NativeFrame& frame : thread.native.frames) {
      const Address place = frame.instruction();
      Library* library = seen.insert(place).second ? process.libraries().at(place) : nullptr;
      if (library && library->binary()) by_library[library].push_back(&frame);
    }
  }
  return by_library;
}

bool unpacks_debug_info(Library& library) {
  return library.binary_with_debug_file()->unpack_debug_info_soon();
}

}  // namespace

void begin_unpacking_debug_info(Process& process, const Capture& capture) {
  for (const auto& [library, frames] : frames_by_library(process, capture))
    unpacks_debug_info(*library);
}

std::vector<Site> locate_site(const Site& named, Address pc, Library& library,
                              const Library* interpreter, const Conventions& conventions,
                              cpython::Sources& sources) {
  if (!library.binary()) return {};
  std::vector<Site> sites;
  for (SourceLocation& location : library.binary()->locate(library.link_address(pc))) {
    Site& site = sites.emplace_back(named);
    site.file = std::move(location.file);
    site.line = location.line;
    site.inlined = !location.inlined_function.empty();
    if (site.inlined)
      name_site(site, std::move(location.inlined_function), library, interpreter, conventions);
    for (const auto& relocate : conventions.relocators) {
      if (site.glue.empty()) relocate(site, sources);
    }
  }
  return sites;
}

Sites::Sites(Process& process, const Library* interpreter, const Conventions& conventions,
             const Capture& capture)
    : process_(process),
      interpreter_(interpreter),
      conventions_(conventions),
      sources_(process.target()) {
  std::map<Library*, std::map<uint64_t, const NativeFrame*>> by_library;
  std::vector<Address> generated;
  for (const CapturedThread& thread : capture.threads) {
    for (const NativeFrame& frame : thread.native.frames) {
      const auto [entry, is_new] = native_.try_emplace(frame.instruction());
      if (!is_new) continue;
      Library* library = process.libraries().at(frame.instruction());
      if (library && library->binary()) {
        by_library[library][library->link_address(frame.instruction())] = &frame;
        continue;
      }
      if (!library) generated.push_back(frame.instruction());
      Site site;
      if (library) site.module = library->path();
      site.offset = frame.pc.value() - (library ? library->range().start.value() : 0);
      site.null_call = !frame.pc && frame.end > frame.sp;
      entry->second.named = std::make_shared<const Site>(std::move(site));
    }
  }
  for (const auto& [library, frames] : by_library) name_all(*library, frames);
  for (auto& [instruction, sites] : name_generated_code(process, std::move(generated))) {
    Native& native = native_.at(instruction);
    for (Site& site : sites) native.located.push_back(share(std::move(site)));
    native.named = native.located.back();
  }
}

SitePtr Sites::share(Site site) {
  SitePtr& shared =
      shared_[{site.symbol, site.module, site.file, site.line, site.offset, site.inlined}];
  if (!shared) shared = std::make_shared<const Site>(std::move(site));
  return shared;
}

void Sites::name_all(Library& library, const std::map<uint64_t, const NativeFrame*>& frames) {
  std::vector<uint64_t> addresses;
  addresses.reserve(frames.size());
  for (const auto& [address, frame] : frames) addresses.push_back(address);
  const std::vector<Symbol> symbols = library.binary_with_debug_file()->functions_at(addresses);
  if (!library.has_file() && library.has_symbols() && library.binary()->is_stripped())
    without_files_.emplace(library.path());
  if (!library.has_symbols() && !process_.target().info().host) missing_.emplace(library.name());

  for (size_t i = 0; i < addresses.size(); ++i) {
    const NativeFrame& frame = *frames.at(addresses[i]);
    Site site;
    site.module = library.path();
    site.offset = library.link_address(frame.pc);
    const bool entry = symbols[i].name.empty() && library.is_entry_code(frame.instruction());
    set_name(site, entry ? "_start" : demangle(symbols[i].name), library);
    if (frame.signal_trampoline) {
      site.signal_trampoline = true;
      site.function = "<signal handler called>";
      site.glue = {};
    }
    if (!site.function.empty()) site.offset = 0;
    Native& native = native_.at(frame.instruction());
    native.named = share(std::move(site));
    if (!symbols[i].name.empty()) native.entry = library.load_address(symbols[i].value);
  }
}

std::vector<std::string> Sites::notes() const {
  std::vector<std::string> notes = sources_.notes();
  if (!missing_.empty()) {
    notes.push_back(
        fmt::format("If you have a copy of {}, give its folder with `pyext core --search DIR`.",
                    list_of({missing_.begin(), missing_.end()})));
  }
  if (without_files_.empty()) return notes;
  notes.push_back(fmt::format(
      "pyext read {} from memory, as the file that was loaded is gone or cannot be read. Only "
      "exported functions have names there.",
      list_of({without_files_.begin(), without_files_.end()})));
  return notes;
}

void Sites::set_name(Site& site, std::string demangled, Library& library) const {
  name_site(site, std::move(demangled), library, interpreter_, conventions_);
}

const SitePtr& Sites::named(const NativeFrame& frame) const {
  return native_.at(frame.instruction()).named;
}

const std::vector<SitePtr>& Sites::located(const NativeFrame& frame) {
  Native& native = native_.at(frame.instruction());
  if (!native.located.empty()) return native.located;
  check_interrupt();
  Library* library = process_.libraries().at(frame.instruction());
  if (library && !frame.signal_trampoline) {
    for (Site& site : locate_site(*native.named, frame.instruction(), *library, interpreter_,
                                  conventions_, sources_))
      native.located.push_back(share(std::move(site)));
  }
  if (native.located.empty()) native.located.push_back(native.named);
  return native.located;
}

void Sites::locate_ahead(const Capture& capture) {
  for (const auto& [library, frames] : frames_by_library(process_, capture)) {
    if (unpacks_debug_info(*library)) continue;
    for (const NativeFrame* frame : frames) located(*frame);
  }
}

const SitePtr& Sites::annotated(const SitePtr& native, const Annotations& annotations) {
  SitePtr& shared = annotated_[{native, annotations}];
  if (!shared) {
    Site site = *native;
    site.annotations = annotations;
    shared = std::make_shared<const Site>(std::move(site));
  }
  return shared;
}

const SitePtr& Sites::python(const cpython::Frame& frame, int64_t interpreter,
                             const Annotations& annotations) {
  SitePtr& shared = python_[{frame.code.get(), frame.line, interpreter, annotations}];
  if (!shared) {
    Site site;
    site.kind = FrameKind::kPython;
    site.function = frame.code->function;
    site.file = frame.code->file;
    site.line = frame.line;
    site.source = sources_.line(site.file, site.line, site.function);
    if (conventions_.kept_line && sources_.lines(site.file).empty())
      site.source = conventions_.kept_line(frame);
    site.glue = kind_of_wrapper(site, frame.code->first_line, sources_.lines(site.file),
                                conventions_.wrappers);
    site.interpreter = interpreter;
    site.annotations = annotations;
    shared = std::make_shared<const Site>(std::move(site));
  }
  return shared;
}

}  // namespace pyext
