#include "kernels/opencl/queue.h"

#include <algorithm>
#include <chrono>
#include <limits>

#include "kernels/opencl/context.h"

namespace lamina::opencl {
namespace {

// 64 work-items fill a wave on Adreno, and several warps on Mali. One size for every launch also
// means that drivers which specialise on it compile each kernel once.
constexpr size_t kGroupSide = 8;
// Mobile drivers hold commands back until a flush, which would leave the GPU idle meanwhile.
constexpr int64_t kLaunchesPerFlush = 8;

std::array<size_t, 3> RowOrigin(int64_t row) { return {0, static_cast<size_t>(row), 0}; }

std::array<size_t, 3> Region(int64_t width, int64_t height) {
  return {static_cast<size_t>(width), static_cast<size_t>(height), 1};
}

int64_t HostNowNs() {
  return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count();
}

int64_t EventTimeNs(cl_event event, cl_profiling_info when) {
  cl_ulong time = 0;
  CheckStatus(Cl().GetEventProfilingInfo(event, when, sizeof(time), &time, nullptr),
              "time a command");
  return static_cast<int64_t>(time);
}

}  // namespace

template <typename Enqueue>
void Queue::Submit(CommandTimes::Kind kind, std::string_view action, const Enqueue& enqueue) {
  if (label_ == kUntimed) return CheckStatus(enqueue(nullptr), action);
  cl_event event = nullptr;
  const int64_t now_ns = HostNowNs();
  CheckStatus(enqueue(&event), action);
  pending_.push_back({{label_, kind, now_ns}, Owned<cl_event>(event)});
}

int64_t Image::AllocatedBytes() const {
  int64_t bytes = 1;
  for (const cl_image_info what : {CL_IMAGE_WIDTH, CL_IMAGE_HEIGHT, CL_IMAGE_ELEMENT_SIZE}) {
    size_t size = 0;
    CheckStatus(Cl().GetImageInfo(handle(), what, sizeof(size), &size, nullptr), "query an image");
    bytes *= static_cast<int64_t>(size);
  }
  return bytes;
}

void Image::Reserve(int64_t width, int64_t height) {
  if (width <= width_ && height <= height_) return;
  width = std::max(width, width_);
  height = std::max(height, height_);
  const Context& context = Context::Get();
  const GpuInfo& gpu = context.info();
  if (width > gpu.image_width_limit || height > gpu.image_height_limit ||
      width * height > std::numeric_limits<cl_int>::max()) {
    ThrowOverLimit(
        "a texture of {}x{} is needed, and {} allows {}x{}; compile the model on this device with "
        "fixed shapes, so that such layers stay on the CPU",
        width, height, gpu.name, gpu.image_width_limit, gpu.image_height_limit);
  }
  const cl_image_format format = {
      CL_RGBA,
      static_cast<cl_channel_type>(storage_ == DType::kFloat16 ? CL_HALF_FLOAT : CL_FLOAT)};
  cl_image_desc description{};
  description.image_type = CL_MEM_OBJECT_IMAGE2D;
  description.image_width = width;
  description.image_height = height;
  cl_int status = CL_SUCCESS;
  Owned<cl_mem> memory(Cl().CreateImage(context.handle(), CL_MEM_READ_WRITE, &format, &description,
                                        nullptr, &status));
  CheckStatus(status, "allocate a texture");
  memory_ = std::move(memory);
  width_ = width;
  height_ = height;
}

void Image::Reserve(const PixelGrid& grid) {
  const bool fits_folded = grid.pixels() <= width_ / grid.texels() * height_;
  if (!fits_folded) Reserve(grid.width(), grid.rows);
}

int64_t Image::RowPixels(const PixelGrid& grid) const {
  const bool keeps_rows = grid.width() <= width_ && grid.rows <= height_;
  return std::max<int64_t>(keeps_rows ? grid.columns : width_ / grid.texels(), 1);
}

std::array<Image::Band, 2> Image::BandsOf(const PixelGrid& grid) const {
  const int64_t row_pixels = RowPixels(grid);
  const int64_t width = row_pixels * grid.texels();
  const int64_t whole_rows = grid.pixels() / row_pixels;
  return {{{0, width, whole_rows, 0},
           {whole_rows, grid.pixels() % row_pixels * grid.texels(), 1,
            ByteSize(storage_, {whole_rows, width, kLanes})}}};
}

void Image::WriteBand(const Band& band, const void* texels) {
  if (band.width == 0 || band.height == 0) return;
  queue_->Submit(CommandTimes::Kind::kWrite, "upload a tensor", [&](cl_event* event) {
    return Cl().EnqueueWriteImage(
        queue_->handle_.get(), handle(), CL_TRUE, RowOrigin(band.first_row).data(),
        Region(band.width, band.height).data(), 0, 0,
        static_cast<const std::byte*>(texels) + band.offset_bytes, 0, nullptr, event);
  });
}

void Image::Write(int64_t width, int64_t height, const void* texels) {
  Reserve(width, height);
  WriteBand({0, width, height, 0}, texels);
}

void Image::Write(const PixelGrid& grid, const void* texels) {
  Reserve(grid);
  for (const Band& band : BandsOf(grid)) WriteBand(band, texels);
}

void Image::Read(const PixelGrid& grid, void* texels) const {
  for (const Band& band : BandsOf(grid)) {
    if (band.width == 0 || band.height == 0) continue;
    queue_->Submit(CommandTimes::Kind::kRead, "download a tensor", [&](cl_event* event) {
      return Cl().EnqueueReadImage(
          queue_->handle_.get(), handle(), CL_TRUE, RowOrigin(band.first_row).data(),
          Region(band.width, band.height).data(), 0, 0,
          static_cast<std::byte*>(texels) + band.offset_bytes, 0, nullptr, event);
    });
  }
}

Queue::Queue() {
  const Context& context = Context::Get();
  cl_int status = CL_SUCCESS;
  handle_.reset(Cl().CreateCommandQueue(context.handle(), context.device(),
                                        CL_QUEUE_PROFILING_ENABLE, &status));
  CheckStatus(status, "create a queue");
}

const BuiltKernel& Queue::FindKernel(const std::string& source, const std::string& entry) {
  const int64_t start_ns = HostNowNs();
  cl_program program = Context::Get().Build(source);
  BuiltKernel& kernel = kernels_[{program, entry}];
  if (kernel.handle == nullptr) {
    cl_int status = CL_SUCCESS;
    kernel.handle.reset(Cl().CreateKernel(program, entry.c_str(), &status));
    CheckStatus(status, "create a kernel");
    size_t most_items = 1;
    CheckStatus(Cl().GetKernelWorkGroupInfo(kernel.handle.get(), Context::Get().device(),
                                            CL_KERNEL_WORK_GROUP_SIZE, sizeof(most_items),
                                            &most_items, nullptr),
                "query a kernel");
    kernel.group_side = kGroupSide;
    while (kernel.group_side > 1 && kernel.group_side * kernel.group_side > most_items)
      kernel.group_side /= 2;
  }
  build_us_ += static_cast<double>(HostNowNs() - start_ns) / 1e3;
  return kernel;
}

void Queue::Launch(const BuiltKernel& kernel, int64_t width, int64_t height) {
  const auto side = static_cast<int64_t>(kernel.group_side);
  const std::array<size_t, 3> grid = Region(RoundUp(width, side), RoundUp(height, side));
  const std::array<size_t, 3> group = Region(side, side);
  Submit(CommandTimes::Kind::kKernel, "launch a kernel", [&](cl_event* event) {
    return Cl().EnqueueNDRangeKernel(handle_.get(), kernel.handle.get(), 2, nullptr, grid.data(),
                                     group.data(), 0, nullptr, event);
  });
  if (launches_++ % kLaunchesPerFlush == 0)
    CheckStatus(Cl().Flush(handle_.get()), "submit commands");
}

std::span<const CommandTimes> Queue::Finish() {
  launches_ = 0;
  label_ = kUntimed;
  finished_.clear();
  const cl_int status = Cl().Finish(handle_.get());
  if (status != CL_SUCCESS) pending_.clear();
  CheckStatus(status, "finish its commands");

  // The device stamped each command a little after the host did, so the largest difference between
  // the stamps is the best estimate of the difference between the clocks.
  int64_t host_minus_device_ns = std::numeric_limits<int64_t>::min();
  for (const TimedCommand& command : pending_) {
    const int64_t queued_ns = EventTimeNs(command.event.get(), CL_PROFILING_COMMAND_QUEUED);
    host_minus_device_ns = std::max(host_minus_device_ns, command.times.queued_ns - queued_ns);
  }
  for (const TimedCommand& command : pending_) {
    CommandTimes& times = finished_.emplace_back(command.times);
    times.start_ns =
        EventTimeNs(command.event.get(), CL_PROFILING_COMMAND_START) + host_minus_device_ns;
    times.end_ns =
        EventTimeNs(command.event.get(), CL_PROFILING_COMMAND_END) + host_minus_device_ns;
  }
  pending_.clear();
  return finished_;
}

}  // namespace lamina::opencl
