#pragma once

#include <initializer_list>

#include "cli/commands.h"
#include "lamina/report.h"

namespace lamina::cli {

// Where a command's result goes, and in what form. It is made before the work, so that a wrong
// format or an unwritable path costs the user no waiting.
class Output {
 public:
  // The first of `formats` is the default. `path_option` is the one that names a file for it.
  Output(const Invocation& invocation, std::initializer_list<Format> formats,
         std::string_view path_option = "--output");

  const RenderOptions& options() const { return options_; }
  // The same, but people get a decoder's hundreds of rows by block unless they ask otherwise.
  RenderOptions OptionsFor(const Report& report) const;

  void Write(std::string_view text) const;
  // Writes the report, and says on standard error what failed, if anything did.
  ExitStatus Write(const Report& report) const;

 private:
  Console& console_;
  std::string path_;  // Empty for standard output.
  RenderOptions options_;
  bool has_grouping_ = false;
};

// Throws unless the option names a file that can be written and is not the model or report itself.
void CheckOutputPath(const Arguments& arguments, std::string_view option = "--output");

}  // namespace lamina::cli
