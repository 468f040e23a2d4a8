#pragma once

#include <string>
#include <unordered_map>

#include "graph/graph.h"

namespace lamina {

// Where an error in the last bit can become a large one: at a comparison, a root, a logarithm, a
// divisor or a rounding. What such a step reads must stay exact wherever the source makes it so.
struct ExactReader {
  enum class Reach : uint8_t {
    kNone,
    kZeros,    // No reader, but a factor that may be huge, and would show what should be zero.
    kDistant,  // Through steps that keep only zeros or small integers exact.
    kDirect,
  };

  Reach reach = Reach::kNone;
  std::string reason;  // For a rewrite that it rules out.

  bool needs_zeros() const { return reach >= Reach::kZeros; }
  bool exists() const { return reach >= Reach::kDistant; }
  bool is_direct() const { return reach == Reach::kDirect; }
};

inline constexpr const char* kExactBuild = "the build is exact";

class ExactReaders {
 public:
  explicit ExactReaders(Model& model);

  // For a value that existed when this was made. In an exact build, all have a direct reader.
  const ExactReader& Of(const Value& value) const;

 private:
  std::unordered_map<const Value*, ExactReader> readers_;
  ExactReader of_the_rest_;
};

// Whether a convolution or a product can add up small integers exactly.
bool MaySumIntegers(const Node& layer);
// Whether its result can be exact, or have a sign that is known. A trained layer's cannot: its
// weights are irregular and of both signs, and it adds an irregular bias to every sum of zeros.
bool MayBeExact(const Node& layer);

}  // namespace lamina
