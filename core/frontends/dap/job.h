#pragma once

#include <array>
#include <map>
#include <string>
#include <vector>

namespace pyext::dap {

using Environment = std::map<std::string, std::string>;

// The program that a launch request asks for.
struct Job {
  std::vector<std::string> command;  // the first word is the path of an ELF file
  std::string folder;
  std::vector<std::string> environment;  // NAME=VALUE
  std::array<std::string, 3> streams;    // the paths of its input, output and error output
  std::string script;                    // empty for a module
  std::string module;

  // For another process. Unlike JSON, this keeps bytes that are not UTF-8.
  std::string packed() const;
  static Job unpack(const std::string& path);

  // gdb passes arguments and variables through a shell and its own command line, which both change
  // some. So it starts `pyext dap --start FILE`, which becomes the job.
  [[noreturn]] void replace_this_process() const;
};

Environment own_environment();

}  // namespace pyext::dap
