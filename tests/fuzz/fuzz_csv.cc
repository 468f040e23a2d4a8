#include "fuzzing.h"
#include "planner/pack_csv.h"

void Fuzz(std::string_view input) { lamina::PackCsv(input, lamina::PackOptions{}); }
