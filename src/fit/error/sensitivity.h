#pragma once

#include "fit/error/stages.h"

namespace lamina::fit {

// By layer and form: the squared relative error at the model's outputs, when that layer alone
// leaves float. Those of several layers roughly add up.
using Sensitivities = std::vector<std::map<Form, double>>;

// Measures the forms that the layers allow now.
Sensitivities MeasureSensitivities(const ModelRewriter& rewriter, Batch samples, Host& host);

// Without samples, each layer's output is taken to be as wrong as its weights.
Sensitivities GuessSensitivities(const ModelRewriter& rewriter);

}  // namespace lamina::fit
