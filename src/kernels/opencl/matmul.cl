// `sizes` holds the number of products, the rows of each, whether B is a weight texture, and the
// pixels from one product's B to the next one's.
#define PRODUCTS s0
#define PRODUCT_ROWS s1
#define B_IS_WEIGHTS s2
#define B_STRIDE s3

__kernel void matmul(INPUT(a), INPUT(b), INPUT(bias), INPUT(residual), OUTPUT(y), int4 sizes,
                     int4 has, float4 activation, float4 alpha) {
  const int texel = get_global_id(0);
  const int blocks = (sizes.PRODUCT_ROWS + BLOCK - 1) / BLOCK;
  const int product = get_global_id(1) / blocks;
  const int first_row = get_global_id(1) % blocks * BLOCK;
  if (texel >= y_layout.TEXELS || product >= sizes.PRODUCTS) return;
  const int first_pixel = product * sizes.PRODUCT_ROWS + first_row;

  int2 starts[BLOCK];
  float4 sums[BLOCK];
  FOR_BLOCK(i) {
    starts[i] = locate(a_layout, first_pixel + i);
    sums[i] = 0.0f;
  }
  for (int k = 0; k < a_layout.CHANNELS; k += 4) {
    float4 w[4];
    FOR_BLOCK(j) {
      const int2 at = sizes.B_IS_WEIGHTS
                          ? (int2)(k + j, texel)
                          : locate(b_layout, product * sizes.B_STRIDE + k + j) + (int2)(texel, 0);
      w[j] = load(b, k + j < a_layout.CHANNELS ? at.x : -1, at.y);
    }
    FOR_BLOCK(i) {
      const float4 value = load(a, starts[i].x + k / 4, starts[i].y);
      sums[i] += value.x * w[0] + value.y * w[1] + value.z * w[2] + value.w * w[3];
    }
  }
  const float4 shift = has.BIAS ? load(bias, texel, 0) : 0.0f;
  for (int i = 0; i < BLOCK && first_row + i < sizes.PRODUCT_ROWS; ++i) {
    const float4 sum = i == 0 ? sums[0] : i == 1 ? sums[1] : i == 2 ? sums[2] : sums[3];
    finish(TENSOR(y), TENSOR(residual), has, activation, first_pixel + i, texel,
           alpha.x * sum + shift);
  }
}
