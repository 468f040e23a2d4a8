#pragma once

// A decoder is fitted through two graphs. The device steps the model as it came, with its cache.
// The host runs whole sequences on an empty cache, which makes it a model like any other.

#include <optional>

#include "base/tensor/decoder_ports.h"
#include "fit/host.h"
#include "fit/layers/weighted_layers.h"
#include "lamina/decoder.h"
#include "lamina/fit.h"

namespace lamina::fit {

// Nothing if the model is no decoder, or the options handle its cache or shapes themselves.
std::optional<DecoderPorts> PortsIfDecoder(const Source& source, const FitOptions& options);

// The options under which the model takes whole sequences, and gives only their logits.
FitOptions ForWholeSequences(const Source& source, FitOptions options, const DecoderPorts& ports);

// Whether the input follows from a sample's tokens.
bool IsMaskOrPositions(const DecoderPorts& ports, const PortInfo& input);
// Adds those of `inputs` that do.
void AddMasksAndPositions(const DecoderPorts& ports, const std::vector<PortInfo>& inputs,
                          Tensors& sample);

// For each of the host's layers, the same one in `stepped`. It also leaves the host's layers only
// the forms that suit a decoder, or just float if `stepped` has no such layer.
Layers MatchLayers(const Model& stepped, Layers& on_host);

// The sample's inputs that a decoder leaves to its user.
void SetOtherInputs(Decoder& decoder, const Tensors& sample);
// From the start of a sequence, as [1, tokens, vocabulary].
Tensor LogitsOfSample(Decoder& decoder, const Tensors& sample);

}  // namespace lamina::fit
