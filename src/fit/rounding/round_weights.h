#pragma once

#include <vector>

#include "base/thread_pool.h"
#include "fit/layers/form.h"
#include "lamina/tensor.h"

namespace lamina::fit {

// The sums of x xᵀ over a layer's input vectors. Only blocks on the diagonal are kept, so that time
// and memory grow with the length of x and not with its square.
struct InputMoments {
  std::vector<Tensor> blocks;  // Square, float32.
  int64_t vectors = 0;
};

struct RoundedWeights {
  Tensor codes;   // int8, [channels, depth].
  Tensor scales;  // float32, [channels, blocks].
  double relative_squared_error = 0;
};

// Rounds `rows`, [channels, depth], to the form's bits, with a scale for each row or block. With
// `moments`, each weight makes up for the errors of those before it, so that the layer's output
// changes least (as in GPTQ, by Frantar et al.).
RoundedWeights RoundWeights(const Tensor& rows, Form form, const InputMoments* moments,
                            ThreadPool& pool);

}  // namespace lamina::fit
