// Kernels that treat a tensor as a list of pixels, whatever its other axes.

// Averages `sizes.y` runs of `sizes.x` consecutive pixels. A work-item has one texel of one run.
__kernel void mean_of_pixels(INPUT(x), OUTPUT(y), int4 sizes) {
  const int texel = get_global_id(0);
  const int run = get_global_id(1);
  if (texel >= y_layout.TEXELS || run >= sizes.y) return;
  float4 sum = 0.0f;
  for (int i = 0; i < sizes.x; ++i) sum += load_pixel(TENSOR(x), run * sizes.x + i, texel);
  store(TENSOR(y), run, texel, sum / (float)sizes.x);
}

// Copies runs of `sizes.x` pixels to places `sizes.y` apart, starting at `sizes.z`.
__kernel void copy_pixels(INPUT(x), OUTPUT(y), int4 in, int4 sizes) {
  const int texel = get_global_id(0) % x_layout.TEXELS;
  const int pixel = own_pixel(in, x_layout.TEXELS);
  if (pixel < 0) return;
  const int target = pixel / sizes.x * sizes.y + sizes.z + pixel % sizes.x;
  store(TENSOR(y), target, texel, load_pixel(TENSOR(x), pixel, texel));
}

// A work-item has one pixel.
__kernel void softmax_of_channels(INPUT(x), OUTPUT(y), int4 grid) {
  const int pixel = own_pixel(grid, 1);
  if (pixel < 0) return;
  const int2 start = locate(x_layout, pixel);
  float4 largest = -INFINITY;
  for (int texel = 0; texel < x_layout.TEXELS; ++texel) {
    const float4 value = load(x, start.x + texel, start.y);
    largest = select(largest, fmax(largest, value), lanes_in_use(x_layout, texel));
  }
  const float shift = fmax(fmax(largest.x, largest.y), fmax(largest.z, largest.w));
  float4 sums = 0.0f;
  for (int texel = 0; texel < x_layout.TEXELS; ++texel) {
    const float4 value = load(x, start.x + texel, start.y);
    sums += select((float4)(0.0f), exp(value - shift), lanes_in_use(x_layout, texel));
  }
  const float sum = sums.x + sums.y + sums.z + sums.w;
  for (int texel = 0; texel < x_layout.TEXELS; ++texel) {
    store(TENSOR(y), pixel, texel, exp(load(x, start.x + texel, start.y) - shift) / sum);
  }
}
