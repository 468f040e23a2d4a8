#pragma once

#include <optional>
#include <string>
#include <vector>

#include "lamina/render_options.h"

namespace lamina {

// How far some values are from those expected, over any number of tensors.
class Discrepancy {
 public:
  // NaNs and infinities agree where both sides have the same, and are otherwise endlessly far off.
  void Add(double value, double expected);
  void AddShapeMismatch();

  bool empty() const { return empty_; }
  double max_error() const { return max_error_; }
  double relative_error() const;  // The largest error over the largest expected value.
  double snr_db() const;          // Infinite when there is no error.

 private:
  bool empty_ = true;
  double max_error_ = 0;
  double max_expected_ = 0;
  double signal_ = 0;
  double noise_ = 0;
};

// One tensor that both sides have.
struct CompareRow {
  std::string name;  // Of the kernel's row in a profile.
  std::string kernel;
  std::vector<std::string> layers;
  std::string tensor;
  // One step of an 8-bit tensor, by which two correct kernels may round differently.
  double rounding_step = 0;

  Discrepancy total;      // Each side on its own run.
  Discrepancy own;        // Against the other side's answer on this side's inputs.
  Discrepancy inherited;  // That answer against the other side's own run.

  // Own error where it is known. A dump cannot be run on other inputs, so it gives only the total.
  const Discrepancy& judged() const { return own.empty() ? total : own; }
};

struct NonFiniteValue {
  std::string layer;
  std::string tensor;
  double value = 0;
  int64_t frame = 0;
};

struct CompareReport {
  std::string model;
  std::string against;
  int64_t frames = 1;
  bool ranks_by_snr = false;  // Only one side is quantised, so error is expected.
  std::optional<double> tolerance;
  std::vector<CompareRow> rows;  // In the order in which they are computed.
  std::optional<NonFiniteValue> first_nonfinite;
  std::string nonfinite_output;  // The first model output with a NaN or infinity.
  std::vector<std::string> notes;
  std::vector<std::string> warnings;

  bool Departs(const CompareRow& row) const;
  const CompareRow* FirstDeparture() const;  // Null if there is none.
  std::string Failure() const;               // Empty if the comparison passes.
};

std::string Render(const CompareReport& report, const RenderOptions& options);  // Table, JSON, CSV.

}  // namespace lamina
