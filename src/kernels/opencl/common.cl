// What every Lamina kernel begins with. Arithmetic is float32, however the images are stored.

// A read at x = -1 gives zeros, and that is how kernels pad. They never rely on the image's other
// edges, since a tensor may lie in a larger image with stale texels around it.
__constant sampler_t zero_border =
    CLK_NORMALIZED_COORDS_FALSE | CLK_ADDRESS_CLAMP | CLK_FILTER_NEAREST;

// Every image comes with the layout of the tensor in it: an int4, from LayoutArgument in launch.cc.
#define INPUT(name) __read_only image2d_t name, int4 name##_layout
#define OUTPUT(name) __write_only image2d_t name, int4 name##_layout
#define TENSOR(name) name, name##_layout
#define ROW_PIXELS s0
#define ROW_RECIPROCAL s1
#define TEXELS s2
#define CHANNELS s3

// A tensor's `grid` is an int4, as PixelGrid in texels.h. Its rows need not be the image's.
#define ROWS s0
#define COLUMNS s1

// A `window` along one axis is an int4.
#define KERNEL s0
#define STRIDE s1
#define DILATION s2
#define PAD s3

// Where a pixel's first texel is. Pixels are counted in row-major order. GPUs divide slowly, so
// this multiplies instead, which can fall short by one row.
int2 locate(int4 layout, int pixel) {
  const int row = mul_hi((uint)pixel, (uint)layout.ROW_RECIPROCAL);
  const int column = pixel - row * layout.ROW_PIXELS;
  return column < layout.ROW_PIXELS ? (int2)(column * layout.TEXELS, row)
                                    : (int2)((column - layout.ROW_PIXELS) * layout.TEXELS, row + 1);
}

// This work-item's pixel, in a launch with `items` side by side for each; or -1 past the grid.
int own_pixel(int4 grid, int items) {
  const int column = (int)get_global_id(0) / items;
  const int row = get_global_id(1);
  return column < grid.COLUMNS && row < grid.ROWS ? row * grid.COLUMNS + column : -1;
}

float4 load(__read_only image2d_t image, int x, int y) {
  return read_imagef(image, zero_border, (int2)(x, y));
}

float4 load_pixel(INPUT(x), int pixel, int texel) {
  const int2 start = locate(x_layout, pixel);
  return load(x, start.x + texel, start.y);
}

int4 lanes_in_use(int4 layout, int texel) {
  return texel * 4 + (int4)(0, 1, 2, 3) < layout.CHANNELS;
}

void store(OUTPUT(y), int pixel, int texel, float4 value) {
  write_imagef(y, locate(y_layout, pixel) + (int2)(texel, 0),
               select((float4)(0.0f), value, lanes_in_use(y_layout, texel)));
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
void finish(OUTPUT(y), INPUT(residual), int4 has, float4 activation, int pixel, int texel,
            float4 sum) {
  if (has.RESIDUAL) sum += load_pixel(TENSOR(residual), pixel, texel);
  store(TENSOR(y), pixel, texel, activate(sum, activation));
}

// A work-item computes one texel of this many pixels, so each weight that it reads is used as
// often. More would spill registers on Mali.
#define BLOCK 4
#define FOR_BLOCK(i) _Pragma("unroll") for (int i = 0; i < BLOCK; ++i)
