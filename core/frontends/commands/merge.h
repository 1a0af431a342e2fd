#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "inspect/diagnose/ranks/verdict.h"
#include "inspect/report/style.h"
#include "inspect/stack/outline.h"

namespace pyext {

struct MergeOptions {
  std::vector<std::string> files;  // "-" is the standard input
  bool json = false;
  bool full = false;
  double hang_seconds = diagnose::kDefaultHangSeconds;
  FoldChoices folding;
};

struct MergeOutput {
  std::function<void(std::string_view)> write;
  std::function<void(std::string_view)> warn;  // of each thing that is skipped
  Style style;
};

// `pyext merge`. Throws an Error if the files have no process at all.
void merge_reports(const MergeOptions& options, const MergeOutput& output);

}  // namespace pyext
