#pragma once

#include <optional>

#include "lamina/report_data.h"

namespace lamina {

// How far some values are from those expected, over any number of tensors.
class Discrepancy {
 public:
  // NaNs and infinities agree where both sides have the same, and are otherwise endlessly far off.
  void Add(double value, double expected);
  void AddShapeMismatch();

  std::optional<CompareRow::Deviation> Result() const;  // Nothing, if nothing was added.

 private:
  bool empty_ = true;
  double max_error_ = 0;
  double max_expected_ = 0;
  double signal_ = 0;
  double noise_ = 0;
};

// A row of a comparison, while its errors are being gathered.
struct RowTally {
  CompareRow row;
  // One step of an 8-bit tensor, by which two correct kernels may round differently.
  double rounding_step = 0;
  Discrepancy own;
  Discrepancy inherited;
  Discrepancy cumulative;

  // The row with its errors and its verdict, or nothing if no values were compared.
  std::optional<CompareRow> Finish(std::optional<double> tolerance) const;
};

}  // namespace lamina
