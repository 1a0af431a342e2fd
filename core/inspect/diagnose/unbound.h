#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "inspect/symbols/location.h"

namespace pyext::diagnose {

struct LoadedFile {
  std::string path;       // on this machine
  bool replaced = false;  // since the process loaded it
};

struct Reason {
  std::string cause;
  std::string remedy;
};

// Says why a breakpoint does not bind, from the files that were loaded and those that lie near the
// working folder and the source.
class BindingExplainer {
 public:
  // `files` are those of the process; null if it has exited.
  BindingExplainer(BinaryCache& cache, std::vector<LoadedFile> loaded, TargetFiles* files);

  // Nothing if the location has code, and nothing is amiss with it.
  std::optional<Reason> explain(const Location& location);

 private:
  struct Candidate {
    std::string path;
    std::shared_ptr<Binary> binary;
    bool replaced = false;
  };

  void look_around(const Location& location);
  std::optional<Reason> explain_line(const Location& location);
  std::optional<Reason> explain_function(const Location& location);
  std::optional<Reason> check_lines(const Candidate& library, const SourceFile& file,
                                    const Location& location);
  std::optional<Reason> check_elsewhere(const Location& location);
  std::optional<Reason> check_newer_copy(const Candidate& library, const Location& location);
  std::optional<Reason> check_stripped(const std::string& source);
  std::string rebuild_command(const std::string& source, const std::string& library) const;
  std::string source_named(const std::string& ending) const;

  BinaryCache& cache_;
  TargetFiles* files_;
  std::vector<Candidate> loaded_;
  std::vector<Candidate> others_;
  std::vector<std::string> folders_;
  std::vector<std::string> sources_;
  std::set<std::string> builds_;
};

}  // namespace pyext::diagnose
