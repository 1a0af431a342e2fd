#include "frontends/cli/program.h"
#include "support/text.h"

namespace pyext::cli {

void add_save_options(CLI::App& command, save::SaveOptions& options, bool takes_folder) {
  CLI::Option* save =
      command
          .add_option("--save", options.path,
                      takes_folder ? "Also write a snapshot for each report into this folder"
                                   : "Also write a snapshot, which `pyext core` opens anywhere")
          ->type_name(takes_folder ? "DIR" : "FILE")
          ->check([](const std::string& path) {
            // Otherwise `--save --no-values` would save all values.
            return path.empty() || path.starts_with('-')
                       ? "it takes a name, which must not start with a dash"
                       : "";
          });
  CLI::Option* size =
      command
          .add_option_function<std::string>(
              "--save-up-to",
              [&](const std::string& text) { options.data_bytes = parse_size(text).value_or(0); },
              "Save this much of the objects and tensors behind the variables; 1M by default")
          ->type_name("SIZE")
          ->check([](const std::string& text) {
            return parse_size(text) ? "" : "it takes a size such as 200M";
          })
          ->needs(save);
  command
      .add_flag("--no-values", options.without_values,
                "Save no values, command line or environment, for sharing")
      ->needs(save)
      ->excludes(size);
}

}  // namespace pyext::cli
