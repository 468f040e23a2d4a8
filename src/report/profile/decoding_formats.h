#pragma once

// What the reports on a decoder add, in tables and in JSON.

#include "report/documents.h"

namespace lamina {

std::string DecodingFacts(const DecodingTimes& times, const RenderOptions& options);
std::string BandwidthFact(const ProfileReport& report, const RenderOptions& options);
std::string ContextTable(const ContextUse& use, const RenderOptions& options);

// These write and read members of the report's own object.
void WriteDecoding(const std::optional<DecodingTimes>& times, JsonWriter& json);
void WriteContextUse(const std::optional<ContextUse>& use, JsonWriter& json);
std::optional<DecodingTimes> ReadDecoding(const JsonReader& document);
std::optional<ContextUse> ReadContextUse(const JsonReader& document);

// The share of the measured bandwidth that a decoder's tokens reached.
double TokenBandwidthFraction(const ProfileReport& report);

}  // namespace lamina
