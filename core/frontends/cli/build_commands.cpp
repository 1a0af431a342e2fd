#include "apps/rebuild/inventory.h"
#include "apps/rebuild/rebuild.h"
#include "frontends/cli/program.h"
#include "packs/torch/probe.h"

namespace pyext::cli {
namespace {

struct DebugInfoOptions {
  rebuild::Request request{.build = "build"};
  rebuild::InventoryOptions inventory;
  std::string library;
  bool list = false;
  bool undo = false;
};

void debug_info(const DebugInfoOptions& options) {
  if (!options.library.empty()) {
    write_output(rebuild::inventory_of(options.library, options.inventory));
  } else if (options.list) {
    rebuild::list_debug_info(options.request, write_line);
  } else if (options.undo) {
    rebuild::undo_debug_info(options.request, write_line);
  } else if (options.request.files.empty()) {
    throw CLI::ValidationError("Give a source file, or --inspect, --list or --undo");
  } else {
    rebuild::add_debug_info(options.request, write_line);
  }
}

void add_debug_info_command(CLI::App& app) {
  static DebugInfoOptions options;
  rebuild::Request& request = options.request;
  CLI::App* command = app.add_subcommand(
      "debuginfo", "Rebuild only some files with debug info, or list what has it");
  auto* files = command->add_option("FILE", request.files, "A source file, or the end of its path")
                    ->type_name("");
  command
      ->add_option("-p,--build", request.build,
                   "The build's folder, or that of a setup.py; by default ./build")
      ->type_name("BUILD_DIR");
  command->add_flag("--lineinfo", request.line_info, "Give device code -lineinfo instead of -G");
  command
      ->add_option("--python", request.python,
                   "Run setup.py with this Python, and look for installed copies in its packages")
      ->type_name("PYTHON");
  command->add_flag("-n,--dry-run", request.dry_run, "Print the commands and run none");
  auto* undo =
      command->add_flag("--undo", options.undo, "Put the originals back, or take these files out");
  auto* list = command->add_flag("--list", options.list, "List what has been rebuilt")
                   ->excludes(undo, files);
  auto* inspect = command
                      ->add_option("--inspect", options.library,
                                   "List the sources and kernels that have debug info")
                      ->type_name("LIBRARY")
                      ->excludes(undo, list, files);
  command->add_flag("--all", options.inventory.all, "With --inspect: do not cut long lists")
      ->needs(inspect);
  command->add_flag("--json", options.inventory.json, "With --inspect: print JSON")->needs(inspect);
  command->footer("Example: pyext debuginfo src/kernels.cpp -p build");
  command->callback([] { debug_info(options); });
}

void add_layout_command(CLI::App& app) {
  static torch::ProbeOptions probe;
  static std::string abi;
  CLI::App* command =
      app.add_subcommand("layout", "Learn a build of torch that pyext does not know");
  command->add_option("PYTHON", probe.python, "The interpreter that has it")
      ->required()
      ->type_name("");
  command->add_option("--output", probe.output, "Write to this file instead of your own folder")
      ->type_name("FILE");
  command->add_option("--abi", abi, "For this std::string, whichever the build has")
      ->check(CLI::IsMember({"cxx11", "pre-cxx11"}))
      ->type_name("");
  command->footer("Example: pyext layout .venv/bin/python");
  command->callback([] {
    if (!abi.empty()) probe.cxx11_abi = abi == "cxx11";
    write_line(torch::learn_layout(probe));
  });
}

}  // namespace

void add_build_commands(CLI::App& app) {
  add_debug_info_command(app);
  add_layout_command(app);
}

}  // namespace pyext::cli
