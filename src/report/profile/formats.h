#pragma once

// The parts of Render, a file for each.

#include <string>

#include "base/text/json_writer.h"
#include "lamina/render_options.h"
#include "report/documents.h"
#include "text/text.h"

namespace lamina {

std::string ProfileTable(const ProfileReport& report, const RenderOptions& options);
std::string ProfileJson(const ProfileReport& report, const RenderOptions& options);
std::string ProfileCsv(const ProfileReport& report, const RenderOptions& options);
std::string ProfileTrace(const ProfileReport& report);
std::string ProfilePage(const ProfileReport& report, const RenderOptions& options);

// "resnet18.onnx: 1 thread on AMD EPYC (x86-64-v4), " and `rest`.
std::string TableHeading(const Setting& setting, std::string_view rest,
                         const RenderOptions& options);
// A labelled line under a table.
std::string TableFact(std::string_view label, std::string_view text, const RenderOptions& options,
                      Style style = Style::kBold);
// How pacing went, the notes and the warnings.
std::string TableRemarks(const Setting& setting, const Summary& time, int64_t runs,
                         const RenderOptions& options);

// Opens the object, with the fields that start every measurement's document.
void WriteSetting(std::string_view kind, const Setting& setting, JsonWriter& json);
void WriteSummary(std::string_view prefix, const Summary& summary, JsonWriter& json);

}  // namespace lamina
