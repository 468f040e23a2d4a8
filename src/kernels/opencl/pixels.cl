// Kernels that treat a tensor as a list of pixels, whatever its other axes.

// Averages runs of `sizes.x` consecutive pixels. A work-item has one texel of one run.
__kernel void mean_of_pixels(INPUT x, OUTPUT y, int4 in, int4 out, int4 sizes) {
  const int texel = get_global_id(0);
  const int run = get_global_id(1);
  if (texel >= out.TEXELS || run >= out.ROWS * out.COLUMNS) return;
  float4 sum = 0.0f;
  for (int i = 0; i < sizes.x; ++i) sum += load_pixel(x, in, run * sizes.x + i, texel);
  store(y, out, texel_of(out, run, texel), texel, sum / (float)sizes.x);
}

// Copies runs of `sizes.x` pixels to places `sizes.y` apart, starting at `sizes.z`.
__kernel void copy_pixels(INPUT x, OUTPUT y, int4 in, int4 out, int4 sizes) {
  const int2 at = (int2)(get_global_id(0), get_global_id(1));
  const int texel = at.x % in.TEXELS;
  if (at.x >= in.COLUMNS * in.TEXELS || at.y >= in.ROWS) return;
  const int pixel = at.y * in.COLUMNS + at.x / in.TEXELS;
  const int target = pixel / sizes.x * sizes.y + sizes.z + pixel % sizes.x;
  write_imagef(y, texel_of(out, target, texel), load(x, at.x, at.y));
}

// A work-item has one pixel.
__kernel void softmax_of_channels(INPUT x, OUTPUT y, int4 grid) {
  const int start = get_global_id(0) * grid.TEXELS;
  const int row = get_global_id(1);
  if (get_global_id(0) >= grid.COLUMNS || row >= grid.ROWS) return;
  float4 largest = -INFINITY;
  for (int texel = 0; texel < grid.TEXELS; ++texel) {
    largest =
        select(largest, fmax(largest, load(x, start + texel, row)), lanes_in_use(grid, texel));
  }
  const float shift = fmax(fmax(largest.x, largest.y), fmax(largest.z, largest.w));
  float4 sums = 0.0f;
  for (int texel = 0; texel < grid.TEXELS; ++texel) {
    sums +=
        select((float4)(0.0f), exp(load(x, start + texel, row) - shift), lanes_in_use(grid, texel));
  }
  const float sum = sums.x + sums.y + sums.z + sums.w;
  for (int texel = 0; texel < grid.TEXELS; ++texel) {
    store(y, grid, (int2)(start + texel, row), texel,
          exp(load(x, start + texel, row) - shift) / sum);
  }
}
