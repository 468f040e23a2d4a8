#pragma once

#include <string>
#include <vector>

#include "base/process/fork_guard.h"
#include "interpreter.h"
#include "lamina/runtime.h"

namespace lamina::python {

// A module or a decoder. Its notes wait here until Python turns them into warnings, so no Python
// code runs inside a call.
template <typename Runner>
struct Noted {
  Noted(const Program& program, ModuleOptions options)
      : runner(program, WithCallbacks(std::move(options))) {}

  // A forked child has none of the runner's threads to wait for, so it abandons the runner.
  ~Noted() {
    if (fork_guard.is_in_child()) new (std::nothrow) Runner(std::move(runner));
  }

  ModuleOptions WithCallbacks(ModuleOptions options) {
    options.control.interrupted = SignalHandlerRaised;
    options.control.note = [this](std::string_view text) { notes.emplace_back(text); };
    return options;
  }

  nb::list TakeNotes() {
    nb::list taken;
    for (const std::string& note : notes) taken.append(DecodeText(note));
    notes.clear();
    return taken;
  }

  const ForkGuard fork_guard;
  std::vector<std::string> notes;
  Runner runner;
};

}  // namespace lamina::python
