#include "control/step_rules.h"

namespace pyext::control {
namespace {

std::vector<const StepRules*>& installed_rules() {
  static const StepRules kStandard{
      .glue_libraries = {"/libstdc++.", "/libc++", "/libgcc_s"},
      .source_folders = {"/usr/include/", "/include/c++/", "/include/python", "/lib/gcc/",
                         "/lib/clang/", "/sysroot/"},
      .helpers = {"std::", "__gnu_", "__cxa", "_Unwind", "operator "}};
  static std::vector<const StepRules*> installed{&kStandard};
  return installed;
}

}  // namespace

std::span<const StepRules* const> step_rules() {
  return installed_rules();
}

void add_step_rules(const StepRules& rules) {
  installed_rules().push_back(&rules);
}

}  // namespace pyext::control
