// `sizes` holds the input's and output's heights, a group's input channels, and its output texels.
#define INPUT_HEIGHT s0
#define OUTPUT_HEIGHT s1
#define GROUP_INPUTS s2
#define GROUP_TEXELS s3

// `out` is the output's grid, followed by this.
#define INPUT_WIDTH s2

#define CONV_PARAMETERS                                                                      \
  INPUT(x), INPUT(weights), INPUT(bias), INPUT(residual), INPUT(scale), OUTPUT(y), int4 out, \
      int4 sizes, int4 vertical, int4 horizontal, int4 has, float4 activation
#define CONV_ARGUMENTS                                                                       \
  TENSOR(x), TENSOR(weights), TENSOR(bias), TENSOR(residual), TENSOR(scale), TENSOR(y), out, \
      sizes, vertical, horizontal, has, activation

// The constant arguments of the three kernels below leave each with only the loops that it needs.
inline __attribute__((always_inline)) void convolve(CONV_PARAMETERS, bool depthwise) {
  const int texel = get_global_id(0) % y_layout.TEXELS;
  const int first_column = get_global_id(0) / y_layout.TEXELS * BLOCK;
  const int row = get_global_id(1);
  if (first_column >= out.COLUMNS || row >= out.ROWS) return;
  const int image = row / sizes.OUTPUT_HEIGHT;
  const int top = row % sizes.OUTPUT_HEIGHT * vertical.STRIDE - vertical.PAD;
  const int first_texel = depthwise ? texel : texel / sizes.GROUP_TEXELS * (sizes.GROUP_INPUTS / 4);
  const int2 scales = locate(scale_layout, image) + (int2)(first_texel, 0);

  const float4 start = has.BIAS ? load(bias, texel, 0) : 0.0f;
  float4 sums[BLOCK];
  FOR_BLOCK(i) sums[i] = start;
  for (int tap_y = 0; tap_y < vertical.KERNEL; ++tap_y) {
    const int input_y = top + tap_y * vertical.DILATION;
    if (input_y < 0 || input_y >= sizes.INPUT_HEIGHT) continue;
    const int row_start = (image * sizes.INPUT_HEIGHT + input_y) * out.INPUT_WIDTH;
    for (int tap_x = 0; tap_x < horizontal.KERNEL; ++tap_x) {
      const int tap = tap_y * horizontal.KERNEL + tap_x;
      int2 starts[BLOCK];  // Far enough below zero, for padding, to stay there.
      FOR_BLOCK(i) {
        const int column =
            (first_column + i) * horizontal.STRIDE - horizontal.PAD + tap_x * horizontal.DILATION;
        starts[i] = column >= 0 && column < out.INPUT_WIDTH
                        ? locate(x_layout, row_start + column) + (int2)(first_texel, 0)
                        : (int2)(-x_layout.TEXELS, 0);
      }
      if (depthwise) {
        const float4 weight = load(weights, tap, texel);
        FOR_BLOCK(i) sums[i] += weight * load(x, starts[i].x, starts[i].y);
        continue;
      }
      // Past the last input channel the weights are the next tap's, but they meet zeros.
      for (int channel = 0; channel < sizes.GROUP_INPUTS; channel += 4) {
        const int at = tap * sizes.GROUP_INPUTS + channel;
        const float4 w0 = load(weights, at, texel);
        const float4 w1 = load(weights, at + 1, texel);
        const float4 w2 = load(weights, at + 2, texel);
        const float4 w3 = load(weights, at + 3, texel);
        const float4 factor =
            has.INPUT_SCALE ? load(scale, scales.x + channel / 4, scales.y) : 1.0f;
        FOR_BLOCK(i) {
          const float4 value = factor * load(x, starts[i].x + channel / 4, starts[i].y);
          sums[i] += value.x * w0 + value.y * w1 + value.z * w2 + value.w * w3;
        }
      }
    }
  }
  for (int i = 0; i < BLOCK && first_column + i < out.COLUMNS; ++i) {
    const int pixel = row * out.COLUMNS + first_column + i;
    const float4 sum = i == 0 ? sums[0] : i == 1 ? sums[1] : i == 2 ? sums[2] : sums[3];
    finish(TENSOR(y), TENSOR(residual), has, activation, pixel, texel, sum);
  }
}

__kernel void conv_dense(CONV_PARAMETERS) { convolve(CONV_ARGUMENTS, false); }

__kernel void conv_pointwise(CONV_PARAMETERS) {
  vertical.KERNEL = 1;
  horizontal.KERNEL = 1;
  convolve(CONV_ARGUMENTS, false);
}

__kernel void conv_depthwise(CONV_PARAMETERS) { convolve(CONV_ARGUMENTS, true); }
