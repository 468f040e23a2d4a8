#include "fuzzing.h"
#include "lamina/report.h"

void Fuzz(std::string_view input) {
  using lamina::Format;
  const lamina::Report report = lamina::Report::FromJson(input);
  // In an order that reaches every format of a kind before one that it lacks.
  for (const Format format :
       {Format::kTable, Format::kJson, Format::kCsv, Format::kHtml, Format::kTrace}) {
    report.Render({.format = format});
    report.Render({.format = format, .by = lamina::GroupBy::kModule, .top = 1});
  }
}
