// What every Lamina kernel begins with. Arithmetic is float32, however the images are stored.

// A read at x = -1 gives zeros, and that is how kernels pad. They never rely on the image's other
// edges, since a tensor may lie in a larger image with stale texels around it.
__constant sampler_t zero_border =
    CLK_NORMALIZED_COORDS_FALSE | CLK_ADDRESS_CLAMP | CLK_FILTER_NEAREST;

#define INPUT __read_only image2d_t
#define OUTPUT __write_only image2d_t

// A tensor's `grid` is an int4, as PixelGrid in texels.h.
#define ROWS s0
#define COLUMNS s1
#define TEXELS s2
#define CHANNELS s3

// A `window` along one axis is an int4.
#define KERNEL s0
#define STRIDE s1
#define DILATION s2
#define PAD s3

float4 load(INPUT image, int x, int y) { return read_imagef(image, zero_border, (int2)(x, y)); }

// Pixels are counted in row-major order.
int2 texel_of(int4 grid, int pixel, int texel) {
  return (int2)(pixel % grid.COLUMNS * grid.TEXELS + texel, pixel / grid.COLUMNS);
}

float4 load_pixel(INPUT image, int4 grid, int pixel, int texel) {
  return read_imagef(image, zero_border, texel_of(grid, pixel, texel));
}

int4 lanes_in_use(int4 grid, int texel) { return texel * 4 + (int4)(0, 1, 2, 3) < grid.CHANNELS; }

void store(OUTPUT image, int4 grid, int2 at, int texel, float4 value) {
  write_imagef(image, at, select((float4)(0.0f), value, lanes_in_use(grid, texel)));
}

// Unlike clamp, these let NaN through.
float4 at_least(float4 x, float4 low) { return select(x, low, x < low || isnan(low)); }
float4 at_most(float4 x, float4 high) { return select(x, high, x > high || isnan(high)); }
float4 clip(float4 x, float low, float high) { return at_most(at_least(x, low), high); }

float4 sigmoid(float4 x) { return 1.0f / (1.0f + exp(-x)); }

// `activation` holds an ActivationKind, alpha and beta. All work-items take the same branch.
float4 activate(float4 x, float4 activation) {
  const float alpha = activation.y;
  const float beta = activation.z;
  switch ((int)activation.x) {
    case 1:
      return clip(x, alpha, beta);
    case 2:
      return select(x, alpha * x, x < 0.0f);
    case 3:
      return sigmoid(x);
    case 4:
      return x * sigmoid(x);
    case 5:
      return clip(alpha * x + beta, 0.0f, 1.0f);
    case 6:
      return x * clip(alpha * x + beta, 0.0f, 1.0f);
    case 7:
      return 0.5f * x * (1.0f + erf(x * M_SQRT1_2_F));
    case 8:
      return x * sigmoid(1.5957691216f * (x + 0.044715f * x * x * x));
    case 9:
      return tanh(x);
    default:
      return x;
  }
}

// Which of a convolution's or product's optional inputs exist: an int4.
#define BIAS s0
#define RESIDUAL s1
#define INPUT_SCALE s2

// Adds the residual, activates and stores.
void finish(OUTPUT y, INPUT residual, int4 grid, int4 has, float4 activation, int2 at, int texel,
            float4 sum) {
  if (has.RESIDUAL) sum += load(residual, at.x, at.y);
  store(y, grid, at, texel, activate(sum, activation));
}

// A work-item computes one texel of this many pixels, so each weight that it reads is used as
// often. More would spill registers on Mali.
#define BLOCK 4
#define FOR_BLOCK(i) _Pragma("unroll") for (int i = 0; i < BLOCK; ++i)
