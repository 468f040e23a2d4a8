#include "import/tflite/model_file.h"

#include <algorithm>

#include "base/limits.h"

namespace lamina::tflite {
namespace {

constexpr int kCustomCode = 32;
constexpr int kDeepestTables = 16;
constexpr int64_t kMostTables = 16 * limits::kMaxNodes;

// By code, each followed by a space.
constexpr std::string_view kBuiltinNames =
    "ADD AVERAGE_POOL_2D CONCATENATION CONV_2D DEPTHWISE_CONV_2D DEPTH_TO_SPACE DEQUANTIZE "
    "EMBEDDING_LOOKUP FLOOR FULLY_CONNECTED HASHTABLE_LOOKUP L2_NORMALIZATION L2_POOL_2D "
    "LOCAL_RESPONSE_NORMALIZATION LOGISTIC LSH_PROJECTION LSTM MAX_POOL_2D MUL RELU RELU_N1_TO_1 "
    "RELU6 RESHAPE RESIZE_BILINEAR RNN SOFTMAX SPACE_TO_DEPTH SVDF TANH CONCAT_EMBEDDINGS "
    "SKIP_GRAM CALL CUSTOM EMBEDDING_LOOKUP_SPARSE PAD UNIDIRECTIONAL_SEQUENCE_RNN GATHER "
    "BATCH_TO_SPACE_ND SPACE_TO_BATCH_ND TRANSPOSE MEAN SUB DIV SQUEEZE "
    "UNIDIRECTIONAL_SEQUENCE_LSTM STRIDED_SLICE BIDIRECTIONAL_SEQUENCE_RNN EXP TOPK_V2 SPLIT "
    "LOG_SOFTMAX DELEGATE BIDIRECTIONAL_SEQUENCE_LSTM CAST PRELU MAXIMUM ARG_MAX MINIMUM LESS NEG "
    "PADV2 GREATER GREATER_EQUAL LESS_EQUAL SELECT SLICE SIN TRANSPOSE_CONV SPARSE_TO_DENSE TILE "
    "EXPAND_DIMS EQUAL NOT_EQUAL LOG SUM SQRT RSQRT SHAPE POW ARG_MIN FAKE_QUANT REDUCE_PROD "
    "REDUCE_MAX PACK LOGICAL_OR ONE_HOT LOGICAL_AND LOGICAL_NOT UNPACK REDUCE_MIN FLOOR_DIV "
    "REDUCE_ANY SQUARE ZEROS_LIKE FILL FLOOR_MOD RANGE RESIZE_NEAREST_NEIGHBOR LEAKY_RELU "
    "SQUARED_DIFFERENCE MIRROR_PAD ABS SPLIT_V UNIQUE CEIL REVERSE_V2 ADD_N GATHER_ND COS WHERE "
    "RANK ELU REVERSE_SEQUENCE MATRIX_DIAG QUANTIZE MATRIX_SET_DIAG ROUND HARD_SWISH IF WHILE "
    "NON_MAX_SUPPRESSION_V4 NON_MAX_SUPPRESSION_V5 SCATTER_ND SELECT_V2 DENSIFY SEGMENT_SUM "
    "BATCH_MATMUL PLACEHOLDER_FOR_GREATER_OP_CODES CUMSUM CALL_ONCE BROADCAST_TO RFFT2D CONV_3D "
    "IMAG REAL COMPLEX_ABS HASHTABLE HASHTABLE_FIND HASHTABLE_IMPORT HASHTABLE_SIZE REDUCE_ALL "
    "CONV_3D_TRANSPOSE VAR_HANDLE READ_VARIABLE ASSIGN_VARIABLE BROADCAST_ARGS "
    "RANDOM_STANDARD_NORMAL BUCKETIZE RANDOM_UNIFORM MULTINOMIAL GELU DYNAMIC_UPDATE_SLICE "
    "RELU_0_TO_1 UNSORTED_SEGMENT_PROD UNSORTED_SEGMENT_MAX UNSORTED_SEGMENT_SUM ATAN2 "
    "UNSORTED_SEGMENT_MIN SIGN BITCAST BITWISE_XOR RIGHT_SHIFT STABLEHLO_LOGISTIC STABLEHLO_ADD "
    "STABLEHLO_DIVIDE STABLEHLO_MULTIPLY STABLEHLO_MAXIMUM STABLEHLO_RESHAPE STABLEHLO_CLAMP "
    "STABLEHLO_CONCATENATE STABLEHLO_BROADCAST_IN_DIM STABLEHLO_CONVOLUTION STABLEHLO_SLICE "
    "STABLEHLO_CUSTOM_CALL STABLEHLO_REDUCE STABLEHLO_ABS STABLEHLO_AND STABLEHLO_COSINE "
    "STABLEHLO_EXPONENTIAL STABLEHLO_FLOOR STABLEHLO_LOG STABLEHLO_MINIMUM STABLEHLO_NEGATE "
    "STABLEHLO_OR STABLEHLO_POWER STABLEHLO_REMAINDER STABLEHLO_RSQRT STABLEHLO_SELECT "
    "STABLEHLO_SUBTRACT STABLEHLO_TANH STABLEHLO_SCATTER STABLEHLO_COMPARE STABLEHLO_CONVERT "
    "STABLEHLO_DYNAMIC_SLICE STABLEHLO_DYNAMIC_UPDATE_SLICE STABLEHLO_PAD STABLEHLO_IOTA "
    "STABLEHLO_DOT_GENERAL STABLEHLO_REDUCE_WINDOW STABLEHLO_SORT STABLEHLO_WHILE "
    "STABLEHLO_GATHER STABLEHLO_TRANSPOSE DILATE STABLEHLO_RNG_BIT_GENERATOR REDUCE_WINDOW "
    "STABLEHLO_COMPOSITE STABLEHLO_SHIFT_LEFT STABLEHLO_CBRT STABLEHLO_CASE ";

std::string BuiltinName(int code) {
  std::string_view rest = kBuiltinNames;
  for (int passed = 0; passed < code && !rest.empty(); ++passed) {
    rest.remove_prefix(rest.find(' ') + 1);
  }
  if (code < 0 || rest.empty()) return fmt::format("builtin {}", code);
  return std::string(rest.substr(0, rest.find(' ')));
}

int BuiltinCode(const schema::OperatorCode& code) {
  return std::max<int>(code.short_code(), code.code());
}

std::span<const std::byte> BytesOf(const flatbuffers::Vector<uint8_t>* list) {
  if (list == nullptr) return {};
  return std::as_bytes(std::span(list->data(), list->size()));
}

}  // namespace

ModelFile::ModelFile(SharedBytes file) : file_(std::move(file)) {
  flatbuffers::Verifier verifier = NewVerifier();
  if (!schema::VerifyModelBuffer(verifier)) {
    ThrowInvalid("the file is a TFLite model, but truncated or damaged");
  }
  model_ = schema::GetModel(file_.bytes.data());
  if (model_->version() != 3) {
    ThrowUnsupported("the file has version {} of TFLite's schema, and Lamina reads 3",
                     model_->version());
  }
}

// In a larger file the tables come first, and the rest is weights.
flatbuffers::Verifier ModelFile::NewVerifier() const {
  const size_t size = std::min<size_t>(file_.bytes.size(), FLATBUFFERS_MAX_BUFFER_SIZE - 1);
  return {reinterpret_cast<const uint8_t*>(file_.bytes.data()), size, kDeepestTables, kMostTables};
}

const schema::Subgraph& ModelFile::Subgraph(int64_t index) const {
  return At(model_->subgraphs(), index, "subgraph");
}

const schema::OperatorCode& ModelFile::CodeOf(const schema::Operator& op) const {
  return At(model_->operator_codes(), op.opcode_index(), "operator code");
}

bool ModelFile::IsCustom(const schema::Operator& op) const {
  return BuiltinCode(CodeOf(op)) == kCustomCode;
}

std::string ModelFile::OperatorName(const schema::Operator& op) {
  return IsCustom(op) ? Text(CodeOf(op).custom_name()) : BuiltinName(BuiltinCode(CodeOf(op)));
}

std::span<const std::byte> ModelFile::Range(uint64_t offset, uint64_t size) const {
  if (offset > file_.bytes.size() || size > file_.bytes.size() - offset) {
    ThrowInvalid("the file is truncated: it has {} bytes, and refers to {} at offset {}",
                 file_.bytes.size(), size, offset);
  }
  return file_.bytes.subspan(offset, size);
}

std::span<const std::byte> ModelFile::BufferOf(const schema::Tensor& tensor) const {
  if (tensor.external_buffer() != 0) ThrowUnsupported("its weights are in another file");
  if (tensor.buffer() == 0) return {};
  const schema::Buffer& buffer = At(model_->buffers(), tensor.buffer(), "buffer");
  return buffer.offset() > 1 ? Range(buffer.offset(), buffer.size()) : BytesOf(buffer.data());
}

std::span<const std::byte> ModelFile::CustomOptions(const schema::Operator& op) const {
  if (op.large_custom_options_offset() <= 1) return BytesOf(op.custom_options());
  return Range(op.large_custom_options_offset(), op.large_custom_options_size());
}

void ModelFile::CountUnfolded(int64_t bytes) {
  const int64_t limit = limits::GrownWeightBytes(std::ssize(file_.bytes));
  unfolded_bytes_ = CheckedAdd(unfolded_bytes_, bytes);
  if (unfolded_bytes_ > limit) {
    ThrowOverLimit("the file's names, lists and sparse weights unfold to more than {}",
                   FormatBytes(limit));
  }
}

std::string ModelFile::Text(const flatbuffers::String* text) {
  if (text == nullptr) return {};
  CountUnfolded(text->size());
  return text->str();
}

}  // namespace lamina::tflite
