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

// What `rows` leave of the total.
double OverheadUs(const ProfileReport& report, const std::vector<ProfileRow>& rows);

// The share of the roofline that a row reached, if it has one.
std::optional<double> RooflineFraction(const ProfileRow& row);
std::string_view RooflineBound(const ProfileRow& row);  // "compute", "memory" or "".

// The first kernel that ran with the most bytes alive, or null.
const ProfileRow* PeakRow(const std::vector<ProfileRow>& rows);

}  // namespace lamina
