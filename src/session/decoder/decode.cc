#include "session/decoder/decode.h"

#include <algorithm>

#include "program/decoder.h"

namespace lamina {
namespace {

constexpr int64_t kTokensBetweenProgress = 16;

int64_t RowsOfLogits(const DecodeRequest& request, int64_t chosen) {
  if (request.new_tokens > 0) return request.all_logits ? chosen : 0;
  return request.all_logits ? std::ssize(request.tokens) : 1;
}

Tensor FirstRows(const Tensor& tensor, int64_t rows) {
  Shape shape = tensor.shape();
  shape[0] = rows;
  return Tensor::Borrow(tensor.dtype(), shape, tensor.data(), std::make_shared<Tensor>(tensor));
}

void GoBackTo(const ProgramDef& program, DecoderStepper& stepper, int64_t start) {
  const bool can_step_back = program.decoder->recurrent_inputs.empty();
  if (start != 0 && (can_step_back ? start > stepper.length() : start != stepper.length())) {
    ThrowDevice("the decoder's cache was lost in an earlier failure; reset it, and feed it again");
  }
  stepper.Seek(start);
}

}  // namespace

Decoded Decode(const ProgramDef& program, DecoderStepper& stepper, const DecodeRequest& request,
               const Control& control) {
  if (request.new_tokens < 0) ThrowInvalid("the number of new tokens must not be negative");
  GoBackTo(program, stepper, request.start);
  CheckRoomInContext(program, request.start,
                     CheckedAdd(std::ssize(request.tokens), request.new_tokens));
  const Shape rows = {RowsOfLogits(request, request.new_tokens), DecoderVocabulary(program)};
  Decoded decoded{Tensor::Uninitialized(DType::kInt64, {request.new_tokens}),
                  Tensor::Uninitialized(DType::kFloat32, rows)};
  auto next_row = decoded.logits.values<float>().begin();
  const auto keep = [&next_row](std::span<const float> logits) {
    next_row = std::copy(logits.begin(), logits.end(), next_row);
  };

  const StopSignal stop(control.timeout_seconds, control.interrupted);
  if (request.new_tokens == 0) {
    request.all_logits ? stepper.FeedEach(request.tokens, keep, stop)
                       : keep(stepper.Feed(request.tokens, nullptr, stop));
    return decoded;
  }
  const std::vector<int64_t>& stops = request.stop_tokens;
  std::span<const int64_t> fed = request.tokens;
  int64_t chosen = 0;
  for (int64_t& token : decoded.tokens.values<int64_t>()) {
    const std::span<const float> logits = stepper.Feed(fed, nullptr, stop);
    if (request.all_logits) keep(logits);
    token = GreedyToken(logits);
    fed = {&token, 1};
    if (++chosen % kTokensBetweenProgress == 0 && control.progress) {
      control.progress("Generating", chosen, request.new_tokens);
    }
    if (std::find(stops.begin(), stops.end(), token) != stops.end()) break;
  }
  return {FirstRows(decoded.tokens, chosen),
          FirstRows(decoded.logits, RowsOfLogits(request, chosen))};
}

void CheckDecoded(const ProgramDef& program, const DecodeRequest& request, const Decoded& decoded) {
  const int64_t chosen = decoded.tokens.shape().element_count();
  const Shape rows = {RowsOfLogits(request, chosen), DecoderVocabulary(program)};
  if (decoded.tokens.dtype() != DType::kInt64 || decoded.tokens.shape().rank() != 1 ||
      chosen > request.new_tokens || (chosen == 0 && request.new_tokens > 0) ||
      decoded.logits.dtype() != DType::kFloat32 || decoded.logits.shape() != rows) {
    ThrowDevice("the agent sent tokens or logits that do not fit the program");
  }
}

}  // namespace lamina
