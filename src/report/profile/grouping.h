#pragma once

#include <span>
#include <vector>

#include "lamina/report.h"

namespace lamina {

// One row for a group, with each column merged in its own way.
ProfileRow MergeRows(std::string name, std::span<const ProfileRow* const> rows);

// ShortenNames, among the kernels that ran.
std::vector<std::string> ShortKernelNames(const std::vector<ProfileRow>& kernels);

// The module of each row. `depth` is RenderOptions::module_depth.
std::vector<std::string> RowModules(const std::vector<ProfileRow>& kernels, int depth);

// The row that each kernel has by block. Of a decoder, it takes the kernels of one phase.
std::vector<std::string> RowBlocks(const std::vector<ProfileRow>& kernels);

// What `rows` leave of the total.
double OverheadUs(const ProfileReport& report, const std::vector<ProfileRow>& rows);

// The share of the roofline that a row reached, if it has one.
std::optional<double> RooflineFraction(const ProfileRow& row);
std::string_view RooflineBound(const ProfileRow& row);  // "compute", "memory" or "".
// For a row of a decoder: the share of the memory's bandwidth that it reached.
std::optional<double> BandwidthFraction(const ProfileRow& row);

// The first kernel that ran with the most bytes alive, or null.
const ProfileRow* PeakRow(const std::vector<ProfileRow>& rows);

}  // namespace lamina
