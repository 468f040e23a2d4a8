#pragma once

#include <cstdint>
#include <string>
#include <vector>

// What the compiler has decided about a call's arithmetic. docs/numerics.md gives the rules.
namespace lamina {

// The values are stored in program files.
enum class Denormals : uint8_t {
  kFlushed = 0,
  kKept = 1,    // Since it costs nothing. Nothing is known to depend on it.
  kNeeded = 2,  // Flushing them would change more than the smallest results.
};

// A way in which a tuned variant departs from its operator's plain arithmetic.
enum class Shortcut : uint8_t {
  kNone,
  kRegroupsSums,    // Terms from outside a window enter its sum, and cancel only to rounding.
  kSkipsPadding,    // The same as multiplying by zeros, as long as the weights are finite.
  kApproximates,    // A result that could be exact, such as 16^0.25, may be a few bits off.
  kCrossesFactors,  // Inputs and weights are added to each other, which cancels only to rounding.
};

struct BarredShortcut {
  Shortcut shortcut = Shortcut::kNone;
  std::string reason;
};

struct CallNumerics {
  Denormals denormals = Denormals::kFlushed;
  std::vector<BarredShortcut> barred;  // Only while compiling.

  bool flushes() const { return denormals == Denormals::kFlushed; }

  // Null if a variant may take it.
  const BarredShortcut* FindBar(Shortcut shortcut) const {
    for (const BarredShortcut& bar : barred) {
      if (bar.shortcut == shortcut) return &bar;
    }
    return nullptr;
  }
};

// An optimisation whose pattern was found, but which was not made.
struct DeclinedRewrite {
  std::string layer;
  std::string rewrite;  // Such as "fuse attention".
  std::string reason;
};

}  // namespace lamina
