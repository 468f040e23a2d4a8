#include "fuzzing.h"
#include "report/buffers/pack_csv.h"

// With little work allowed, so that many tables are tried.
void Fuzz(std::string_view input) {
  lamina::PackCsv(input, {.greedy_work = 100'000, .search_work = 100'000});
}
