// `sizes` holds the input's and output's heights, and the pads below and to the right. `mode`
// says whether to take the maximum, and whether an average counts the padding.
__kernel void pool(INPUT(x), OUTPUT(y), int4 in, int4 out, int4 sizes, int4 vertical,
                   int4 horizontal, int4 mode) {
  const int texel = get_global_id(0) % y_layout.TEXELS;
  const int column = get_global_id(0) / y_layout.TEXELS;
  const int row = get_global_id(1);
  if (column >= out.COLUMNS || row >= out.ROWS) return;
  const int height = sizes.x;
  const int first_row = row / sizes.y * height;
  const int top = row % sizes.y * vertical.STRIDE - vertical.PAD;
  const int left = column * horizontal.STRIDE - horizontal.PAD;
  const bool maximum = mode.x;
  const bool counts_padding = mode.y;

  float4 result = maximum ? NAN : 0.0f;  // A maximum is NaN only if every tap is.
  int count = 0;
  for (int tap_y = 0; tap_y < vertical.KERNEL; ++tap_y) {
    const int input_y = top + tap_y * vertical.DILATION;
    for (int tap_x = 0; tap_x < horizontal.KERNEL; ++tap_x) {
      const int input_x = left + tap_x * horizontal.DILATION;
      if (input_y >= 0 && input_y < height && input_x >= 0 && input_x < in.COLUMNS) {
        const int pixel = (first_row + input_y) * in.COLUMNS + input_x;
        const float4 value = load_pixel(TENSOR(x), pixel, texel);
        result = maximum ? fmax(result, value) : result + value;
        ++count;
      } else if (counts_padding && input_y < height + sizes.z && input_x < in.COLUMNS + sizes.w) {
        ++count;
      }
    }
  }
  if (maximum && count == 0) result = -INFINITY;
  store(TENSOR(y), row * out.COLUMNS + column, texel,
        maximum ? result : result / (float)max(count, 1));
}
