// `sizes` holds the input's and output's heights, and the pads below and to the right. `mode`
// says whether to take the maximum, and whether an average counts the padding.
__kernel void pool(INPUT x, OUTPUT y, int4 in, int4 out, int4 sizes, int4 vertical, int4 horizontal,
                   int4 mode) {
  const int2 at = (int2)(get_global_id(0), get_global_id(1));
  const int texel = at.x % out.TEXELS;
  const int column = at.x / out.TEXELS;
  if (column >= out.COLUMNS || at.y >= out.ROWS) return;
  const int height = sizes.x;
  const int first_row = at.y / sizes.y * height;
  const int top = at.y % sizes.y * vertical.STRIDE - vertical.PAD;
  const int left = column * horizontal.STRIDE - horizontal.PAD;
  const bool maximum = mode.x;
  const bool counts_padding = mode.y;

  float4 result = maximum ? -INFINITY : 0.0f;
  int count = 0;
  for (int tap_y = 0; tap_y < vertical.KERNEL; ++tap_y) {
    const int input_y = top + tap_y * vertical.DILATION;
    for (int tap_x = 0; tap_x < horizontal.KERNEL; ++tap_x) {
      const int input_x = left + tap_x * horizontal.DILATION;
      if (input_y >= 0 && input_y < height && input_x >= 0 && input_x < in.COLUMNS) {
        const float4 value = load(x, input_x * in.TEXELS + texel, first_row + input_y);
        result = maximum ? at_least(result, value) : result + value;
        ++count;
      } else if (counts_padding && input_y < height + sizes.z && input_x < in.COLUMNS + sizes.w) {
        ++count;
      }
    }
  }
  store(y, out, at, texel, maximum ? result : result / (float)max(count, 1));
}
