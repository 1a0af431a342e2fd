#pragma once

#include <optional>
#include <string>
#include <vector>

#include "inspect/diagnose/surroundings.h"

namespace pyext::diagnose {

struct Reason {
  std::string cause;
  std::string remedy;
};

// Says why a breakpoint does not bind, from the files that were loaded and those that lie near the
// working folder and the source.
class BindingExplainer {
 public:
  // `files` are those of the process; null if it has exited.
  BindingExplainer(BinaryCache& cache, std::vector<LoadedFile> loaded, TargetFiles* files)
      : around_(cache, std::move(loaded)), files_(files) {}

  // Nothing if the location has code, and nothing is amiss with it.
  std::optional<Reason> explain(const Location& location);

 private:
  using Libraries = std::vector<const LibraryFile*>;

  std::optional<Reason> explain_line(const Libraries& libraries, const Origin& origin,
                                     const Location& location);
  Reason explain_missing_file(const Origin& origin, const Location& location);
  std::optional<Reason> explain_function(const Location& location);
  std::optional<Reason> check_definition(const std::string& source, const Location& location);
  std::optional<Reason> check_lines(const LibraryFile& library, const SourceFile& file,
                                    const Origin& origin, const Location& location);
  std::optional<Reason> check_compiled(const LibraryFile& library, const Origin& origin,
                                       const Location& location);
  std::optional<Reason> check_elsewhere(const Origin& origin, const Location& location);
  std::optional<Reason> check_newer_copy(const LibraryFile& library, const Origin& origin,
                                         const Location& location);
  std::optional<Reason> check_unnamed(const Origin& origin);
  const LibraryFile* likeliest_holder(const std::vector<LibraryFile>& libraries,
                                      const Origin& origin) const;
  Reason not_loaded(const LibraryFile& library, bool is_guess) const;
  Reason lacks_lines(std::string cause, const LibraryFile& library, const Origin& origin) const;
  std::string build_again(const Origin& origin, const LibraryFile& library) const;

  Surroundings around_;
  TargetFiles* files_;
};

}  // namespace pyext::diagnose
