#pragma once

#include <set>
#include <string>

namespace pyext {

// A core file leaves out most memory that maps a file. Memory then reads the file as it is now,
// which may differ from what the process had. Code that shows values must say so:
//
//   const OmittedReads omitted;
//   text = omitted.marked(repr(object));
//
// While one lives, it hears of such reads by this thread, unless an inner one does.
class OmittedReads {
 public:
  OmittedReads();
  ~OmittedReads();
  OmittedReads(const OmittedReads&) = delete;
  OmittedReads& operator=(const OmittedReads&) = delete;

  static void record(const std::string& path);

  // The text of one value, with a remark if any of it came from a file.
  std::string marked(std::string text) const;
  // The same as a sentence of its own; empty if nothing came from a file.
  std::string note() const;

 private:
  OmittedReads* outer_;
  mutable std::set<std::string> paths_;  // record() adds to a const object too
};

}  // namespace pyext
