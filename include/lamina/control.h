#pragma once

#include <cstdint>
#include <functional>
#include <string_view>

namespace lamina {

// How a caller follows and ends long work. The library never prints, so all that it has to say
// besides results and errors arrives here, on the calling thread. Any callback may be empty.
struct Control {
  // The longest that one run, measurement or dump may take. 0: no limit.
  double timeout_seconds = 0;
  // Asked every 50 ms or so, between kernels. True ends the work with a device error.
  std::function<bool()> interrupted;
  // `total` is 0 when it is unknown.
  std::function<void(std::string_view what, int64_t done, int64_t total)> progress;
  // Something that the user should know, such as a converted input.
  std::function<void(std::string_view text)> note;
  // A reason to doubt a result, such as a branch that made-up data decided.
  std::function<void(std::string_view text)> warning;
};

}  // namespace lamina
