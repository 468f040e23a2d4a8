#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "base/watched_file.h"
#include "graph/graph.h"
#include "program/program.h"

namespace lamina {

// The files of one model. Each is opened once, so every build of the model reads the same contents
// or fails.
class SourceFiles {
 public:
  std::shared_ptr<const WatchedFile> Open(const std::string& path);

  // Calls `work`, and throws if any file has changed by its end.
  void WhileUnchanged(FunctionRef<void()> work) const;

  // Gives the program its own copy of whatever it still borrows from the files, and lets go of
  // their pages.
  void Detach(ProgramDef& program) const;
  void Detach(Model& model) const;

 private:
  std::vector<std::shared_ptr<const WatchedFile>> opened() const;

  mutable std::mutex mutex_;
  std::map<std::string, std::shared_ptr<const WatchedFile>> files_;
};

}  // namespace lamina
