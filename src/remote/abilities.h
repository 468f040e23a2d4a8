#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace lamina::remote {

struct KnownOperator {
  std::string name;
  std::string attributes;  // Separated by spaces.
};

struct KnownVariant {
  std::string id;
  std::string op;
  int32_t packing_version = 1;
};

struct KnownRequest {
  int32_t type = 0;                       // Of its frame.
  std::vector<std::string> added_fields;  // Their paths: see added_fields.h.
};

// What an agent can load and do. Releases differ in it, and so may builds of one release.
struct Abilities {
  int32_t newest_opset = 0;
  int32_t opcode_count = 0;
  std::vector<int32_t> dtypes;
  std::vector<KnownOperator> operators;
  std::vector<KnownVariant> variants;  // The tuned ones: every operator has its reference.
  std::vector<KnownRequest> requests;
};

// Those of this build.
Abilities OwnAbilities();

}  // namespace lamina::remote
