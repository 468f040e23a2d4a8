// What the agent of Lamina 0.1.0 has. These lists describe a released file, so they never change.

#include <algorithm>

#include "remote/client/agent_abilities.h"
#include "remote/frame.h"

namespace lamina::remote {
namespace {

// Operators, and the attributes that they take.
constexpr std::pair<std::string_view, std::string_view> kFirstOperators[] = {
    {"Abs Acos Acosh Add And Asin Asinh Atan Atanh BitwiseAnd BitwiseNot BitwiseOr BitwiseXor "
     "Ceil Cos Cosh Det Div DynamicQuantizeLinear Equal Erf Exp Expand Floor GlobalAveragePool"
     " GlobalMaxPool Greater GreaterOrEqual HardSwish Identity IsNaN Less LessOrEqual Log "
     "MatMul MatMulInteger Max Mean Min Mish Mul Neg NonZero Not Or PRelu Pow QLinearMatMul "
     "Reciprocal Relu Round Sigmoid Sign Sin Sinh Size Softplus Softsign Sqrt Sub Sum Tan Tanh"
     " Tile Where Xor com.microsoft.QLinearAdd com.microsoft.QLinearMul "
     "com.microsoft.QLinearSigmoid com.microsoft.QLinearWhere lamina.Download lamina.Lookup "
     "lamina.Upload",
     ""},
    {"AffineGrid", "align_corners"},
    {"ArgMax ArgMin", "axis keepdims select_last_index"},
    {"Attention",
     "is_causal kv_num_heads q_num_heads qk_matmul_output_mode scale softcap softmax_precision"},
    {"AveragePool lamina.AveragePool",
     "auto_pad ceil_mode count_include_pad dilations kernel_shape pads strides"},
    {"BatchNormalization", "epsilon momentum spatial training_mode"},
    {"BitCast", "to"},
    {"BitShift", "direction"},
    {"BlackmanWindow HammingWindow HannWindow", "output_datatype periodic"},
    {"Cast", "to saturate round_mode"},
    {"CastLike", "saturate round_mode"},
    {"CausalConvWithState", "activation"},
    {"Celu Elu LeakyRelu Swish ThresholdedRelu com.microsoft.QLinearLeakyRelu", "alpha"},
    {"CenterCropPad MeanVarianceNormalization Squeeze Unsqueeze", "axes"},
    {"Clip", "min max"},
    {"Col2Im", "dilations pads strides"},
    {"Compress Concat Flatten Gather GatherElements Hardmax LogSoftmax OneHot Scatter Softmax "
     "com.microsoft.DequantizeLinear com.microsoft.QLinearConcat com.microsoft.QuantizeLinear",
     "axis"},
    {"ConstantOfShape", "value"},
    {"Conv ConvInteger QLinearConv", "auto_pad dilations group kernel_shape pads strides"},
    {"ConvTranspose",
     "auto_pad dilations group kernel_shape output_padding output_shape pads strides"},
    {"CumProd CumSum", "exclusive reverse"},
    {"DFT", "axis inverse onesided"},
    {"DeformConv", "dilations group kernel_shape offset_group pads strides"},
    {"DepthToSpace", "blocksize mode"},
    {"DequantizeLinear", "axis block_size output_dtype"},
    {"Dropout", "ratio seed"},
    {"Einsum", "equation"},
    {"EyeLike", "dtype k"},
    {"GRU",
     "activation_alpha activation_beta activations clip direction hidden_size layout "
     "linear_before_reset"},
    {"GatherND", "batch_dims"},
    {"Gelu", "approximate"},
    {"Gemm", "alpha beta transA transB"},
    {"GlobalLpPool", "p"},
    {"GridSample", "align_corners mode padding_mode"},
    {"GroupNormalization", "epsilon num_groups stash_type"},
    {"HardSigmoid", "alpha beta"},
    {"InstanceNormalization", "epsilon"},
    {"IsInf", "detect_negative detect_positive"},
    {"LRN", "alpha beta bias size"},
    {"LSTM",
     "activation_alpha activation_beta activations clip direction hidden_size layout "
     "input_forget"},
    {"LayerNormalization RMSNormalization", "axis epsilon stash_type"},
    {"LinearAttention", "chunk_size kv_num_heads q_num_heads scale update_rule"},
    {"LpNormalization", "axis p"},
    {"LpPool", "auto_pad ceil_mode dilations kernel_shape p pads strides"},
    {"MaxPool lamina.MaxPool",
     "auto_pad ceil_mode dilations kernel_shape pads storage_order strides"},
    {"MaxRoiPool", "pooled_shape spatial_scale"},
    {"MaxUnpool", "kernel_shape pads strides"},
    {"MelWeightMatrix", "output_datatype"},
    {"Mod", "fmod"},
    {"NegativeLogLikelihoodLoss SoftmaxCrossEntropyLoss", "ignore_index reduction"},
    {"NonMaxSuppression", "center_point_box"},
    {"Pad", "mode pads value"},
    {"QuantizeLinear", "axis block_size output_dtype precision saturate"},
    {"RNN", "activation_alpha activation_beta activations clip direction hidden_size layout"},
    {"Range", "stash_type"},
    {"ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean ReduceMin ReduceProd"
     " ReduceSum ReduceSumSquare",
     "axes keepdims noop_with_empty_axes"},
    {"Reshape", "allowzero"},
    {"Resize",
     "antialias axes coordinate_transformation_mode cubic_coeff_a exclude_outside "
     "extrapolation_value keep_aspect_ratio_policy mode nearest_mode"},
    {"ReverseSequence", "batch_axis time_axis"},
    {"RoiAlign",
     "coordinate_transformation_mode mode output_height output_width sampling_ratio "
     "spatial_scale"},
    {"RotaryEmbedding", "interleaved num_heads rotary_embedding_dim"},
    {"STFT", "onesided"},
    {"ScatterElements", "axis reduction"},
    {"ScatterND", "reduction"},
    {"Selu", "alpha gamma"},
    {"Shape", "start end"},
    {"Shrink", "bias lambd"},
    {"Slice", "starts ends axes"},
    {"SpaceToDepth", "blocksize"},
    {"Split", "axis split num_outputs"},
    {"TensorScatter", "axis mode"},
    {"TopK", "axis k largest sorted"},
    {"Transpose", "perm"},
    {"Trilu", "upper"},
    {"Unique", "axis sorted"},
    {"Upsample", "mode scales"},
    {"com.microsoft.QGemm", "alpha transA transB"},
    {"com.microsoft.QLinearAveragePool",
     "auto_pad ceil_mode channels_last count_include_pad kernel_shape pads strides"},
    {"com.microsoft.QLinearGlobalAveragePool", "channels_last"},
    {"com.microsoft.QLinearSoftmax", "axis opset"},
    {"lamina.Attention", "scale q_perm k_perm v_perm y_perm zero_masked_rows"},
    {"lamina.Conv",
     "auto_pad dilations group kernel_shape pads strides planar_input activation "
     "activation_alpha activation_beta"},
    {"lamina.ConvTranspose",
     "auto_pad dilations group kernel_shape output_padding output_shape pads strides "
     "activation activation_alpha activation_beta"},
    {"lamina.Elementwise", "steps parameters"},
    {"lamina.Fail", "message dtypes"},
    {"lamina.LayerNorm", "epsilon rms"},
    {"lamina.MatMul", "alpha transpose_a transpose_b activation activation_alpha activation_beta"},
    {"lamina.QuantizedAdd lamina.QuantizedMul",
     "a_scale a_zero_point b_scale b_zero_point y_dtype y_scale y_zero_point activation "
     "activation_alpha activation_beta"},
    {"lamina.QuantizedAveragePool",
     "auto_pad ceil_mode count_include_pad dilations kernel_shape pads strides a_scale "
     "a_zero_point y_dtype y_scale y_zero_point activation activation_alpha activation_beta"},
    {"lamina.QuantizedConv",
     "auto_pad dilations group kernel_shape pads strides planar_input y_dtype y_scale "
     "y_zero_point activation activation_alpha activation_beta"},
    {"lamina.QuantizedMatMul",
     "y_dtype y_scale y_zero_point activation activation_alpha activation_beta"},
    {"lamina.Regroup", "shape"},
};

// An operator, and its tuned variants. Every packing had version 1.
constexpr std::pair<std::string_view, std::string_view> kFirstVariants[] = {
    {"And", "elementwise.predicate"},
    {"ArgMax", "reduce.argmax"},
    {"Cast", "elementwise.cast"},
    {"Ceil", "elementwise.function"},
    {"Celu", "elementwise.function"},
    {"Concat", "copy.concat opencl.concat"},
    {"Conv", "conv.channels_first"},
    {"Cos", "elementwise.function"},
    {"DepthToSpace", "copy.depth_to_space"},
    {"DequantizeLinear", "int8.dequantize"},
    {"DynamicQuantizeLinear", "int8.dynamic_quantize"},
    {"Einsum", "einsum.matmul"},
    {"Elu", "elementwise.function"},
    {"Equal", "elementwise.predicate"},
    {"Expand", "copy.expand"},
    {"Floor", "elementwise.function"},
    {"GRU", "recurrent.gru"},
    {"Gather", "copy.gather"},
    {"Greater", "elementwise.predicate"},
    {"GreaterOrEqual", "elementwise.predicate"},
    {"GridSample", "resize.grid"},
    {"GroupNormalization", "norm.group"},
    {"InstanceNormalization", "norm.instance"},
    {"IsNaN", "elementwise.predicate"},
    {"LRN", "norm.response"},
    {"LSTM", "recurrent.lstm"},
    {"Less", "elementwise.predicate"},
    {"LessOrEqual", "elementwise.predicate"},
    {"LogSoftmax", "softmax.log"},
    {"Mish", "elementwise.function"},
    {"Not", "elementwise.predicate"},
    {"Or", "elementwise.predicate"},
    {"Pad", "copy.pad"},
    {"Pow", "elementwise.function"},
    {"QuantizeLinear", "int8.quantize"},
    {"RNN", "recurrent.rnn"},
    {"ReduceL2", "reduce.l2"},
    {"ReduceMax", "reduce.max"},
    {"ReduceMean", "reduce.mean opencl.mean"},
    {"ReduceMin", "reduce.min"},
    {"ReduceSum", "reduce.sum"},
    {"ReduceSumSquare", "reduce.squares"},
    {"Resize", "resize.separable"},
    {"Round", "elementwise.function"},
    {"Selu", "elementwise.function"},
    {"Sin", "elementwise.function"},
    {"Slice", "copy.slice"},
    {"Softmax", "softmax.vector opencl.softmax"},
    {"Softplus", "elementwise.function"},
    {"Softsign", "elementwise.function"},
    {"SpaceToDepth", "copy.space_to_depth"},
    {"Split", "copy.split"},
    {"Transpose", "copy.transpose"},
    {"Upsample", "resize.separable"},
    {"Where", "elementwise.select"},
    {"lamina.Attention", "attention.blocked"},
    {"lamina.AveragePool", "pool.average opencl.average_pool"},
    {"lamina.Conv",
     "conv.pointwise conv.depthwise conv.direct conv.winograd2 conv.winograd4 conv.unpacked "
     "opencl.conv opencl.pointwise opencl.depthwise"},
    {"lamina.ConvTranspose", "conv.transposed"},
    {"lamina.Download", "opencl.download"},
    {"lamina.Elementwise", "elementwise.chain opencl.elementwise"},
    {"lamina.LayerNorm", "norm.layer"},
    {"lamina.Lookup", "int8.lookup"},
    {"lamina.MatMul", "matmul.packed matmul.general opencl.matmul"},
    {"lamina.MaxPool", "pool.max int8.max_pool opencl.max_pool"},
    {"lamina.QuantizedAdd", "int8.add"},
    {"lamina.QuantizedAveragePool", "int8.average_pool"},
    {"lamina.QuantizedConv", "int8.depthwise int8.conv int8.winograd"},
    {"lamina.QuantizedMatMul", "int8.matmul"},
    {"lamina.QuantizedMul", "int8.mul"},
    {"lamina.Regroup", "opencl.reshape"},
    {"lamina.Upload", "opencl.upload"},
};

std::vector<std::string> WordsOf(std::string_view text) {
  std::vector<std::string> words;
  for (size_t start = 0; start < text.size();) {
    const size_t end = std::min(text.find(' ', start), text.size());
    words.emplace_back(text.substr(start, end - start));
    start = end + 1;
  }
  return words;
}

}  // namespace

Abilities FirstReleaseAbilities() {
  Abilities abilities{.newest_opset = 27,
                      .opcode_count = 13,
                      .dtypes = {1, 2, 3, 4, 5, 6, 7, 9, 10, 11, 12, 13},
                      .requests = {{FrameTypeOf<LoadJob>()},
                                   {FrameTypeOf<FeedJob>()},
                                   {FrameTypeOf<RunJob>()},
                                   {FrameTypeOf<BenchJob>()},
                                   {FrameTypeOf<ProfileJob>()},
                                   {FrameTypeOf<DescribeGpu>()},
                                   {FrameTypeOf<Unload>()},
                                   {FrameTypeOf<Cancel>()}}};
  for (const auto& [names, attributes] : kFirstOperators) {
    for (const std::string& name : WordsOf(names)) {
      abilities.operators.push_back({name, std::string(attributes)});
    }
  }
  for (const auto& [op, ids] : kFirstVariants) {
    for (const std::string& id : WordsOf(ids))
      abilities.variants.push_back({id, std::string(op), 1});
  }
  return abilities;
}

}  // namespace lamina::remote
