#include "kernels/opencl/transfer.h"

#include "kernels/estimates.h"
#include "kernels/opencl/families.h"
#include "kernels/opencl/launch.h"
#include "ops/device.h"

namespace lamina::opencl {
namespace {

class UploadKernel final : public Kernel {
 public:
  UploadKernel(const Operation& /*op*/, const PrepareOptions& /*options*/) {}

  void Run(const Operation& op, const RunContext& context) const override {
    Upload(op.input(0), context.workspace.data(), Image::Of(op.output(0)));
  }
};

class DownloadKernel final : public Kernel {
 public:
  DownloadKernel(const Operation& /*op*/, const PrepareOptions& /*options*/) {}

  void Run(const Operation& op, const RunContext& context) const override {
    Download(Image::Of(op.input(0)), context.workspace.data(), op.output(0));
  }
};

int64_t TransferWorkspace(const Operation& op, const KernelSetup& /*setup*/) {
  return StagingBytes(op.input(0).shape);
}

constexpr Variant kTransferVariants[] = {
    {.id = "opencl.upload",
     .op = kUploadOp,
     .device = DeviceKind::kOpenCl,
     .applies = OperandsFitTextures,
     .estimate_ns = GpuNs,
     .workspace_bytes = TransferWorkspace,
     .prepare = Prepare<UploadKernel>},
    {.id = "opencl.download",
     .op = kDownloadOp,
     .device = DeviceKind::kOpenCl,
     .applies = OperandsFitTextures,
     .estimate_ns = GpuNs,
     .workspace_bytes = TransferWorkspace,
     .prepare = Prepare<DownloadKernel>},
};

}  // namespace

Family<Variant> TransferVariants() { return kFamilyOf<kTransferVariants>; }

int64_t StagingBytes(const Shape& shape) {
  return ByteSize(DType::kFloat32, PixelGrid::Of(shape).Blocked());
}

void Upload(const TensorView& host, void* staging, Image& image) {
  if (host.count() == 0) return;
  PackActivation(host, image.storage(), staging);
  image.Write(PixelGrid::Of(host.shape), staging);
}

void Download(const Image& image, void* staging, const TensorView& host) {
  if (host.count() == 0) return;
  image.Read(PixelGrid::Of(host.shape), staging);
  UnpackActivation(staging, image.storage(), host);
}

}  // namespace lamina::opencl
