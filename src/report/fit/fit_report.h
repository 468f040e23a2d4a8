#pragma once

#include <string>
#include <vector>

#include "lamina/fit_data.h"
#include "report/documents.h"

namespace lamina {

std::string Render(const FitReport& report, const RenderOptions& options);
std::string FailureOf(const FitReport& report);

std::string FitJson(const FitReport& report);
FitReport ReadFitReport(const JsonReader& document);
std::string FitPage(const FitReport& report);

// The tables that the terminal and the page both show.
struct FitTable {
  std::vector<std::string> titles;
  std::vector<std::vector<std::string>> rows;
  std::vector<bool> holds_numbers;  // By column.
};
FitTable FitSummaryTable(const FitReport& report);
FitTable FitLayerTable(const FitReport& report);
FitTable FitFrontierTable(const FitReport& report);
std::string FitHeadline(const FitReport& report);
std::string FitProof(const FitReport& report);  // Empty without samples.

}  // namespace lamina
