#pragma once

#include <array>
#include <map>
#include <string>
#include <vector>

#include "base/tensor/tensor_view.h"
#include "kernels/opencl/api.h"
#include "kernels/opencl/texels.h"

namespace lamina::opencl {

class Queue;

// An RGBA image. The data pointer of a tensor on the GPU points at one of these, which other
// tensors may use at other times. The tensor lies at its origin, and the rest is stale.
class Image {
 public:
  Image(Queue& queue, DType storage) : queue_(&queue), storage_(storage) {}

  static Image& Of(const TensorView& tensor) { return *tensor.as<Image>(); }

  Queue& queue() const { return *queue_; }
  DType storage() const { return storage_; }
  cl_mem handle() const { return memory_.get(); }
  int64_t width() const { return width_; }
  int64_t height() const { return height_; }
  int64_t AllocatedBytes() const;  // As the driver reports its extent.

  // How many of an activation's pixels lie in each row of the image. If its own rows fit, it keeps
  // them. Otherwise it is folded: its pixels, in order, fill each row as far as whole ones go.
  // Stored plans rely on this rule.
  int64_t RowPixels(const PixelGrid& grid) const;

  // These grow the image if it is too small, which loses its contents.
  void Reserve(int64_t width, int64_t height);
  void Reserve(const PixelGrid& grid);

  // These wait for the copy, since the host's memory is reused straight afterwards.
  void Write(int64_t width, int64_t height, const void* texels);
  void Write(const PixelGrid& grid, const void* texels);
  void Read(const PixelGrid& grid, void* texels) const;

 private:
  // Whole rows, or the start of one.
  struct Band {
    int64_t first_row;
    int64_t width;
    int64_t height;
    int64_t offset_bytes;  // Among the tensor's texels.
  };

  std::array<Band, 2> BandsOf(const PixelGrid& grid) const;
  void WriteBand(const Band& band, const void* texels);

  Queue* queue_;
  DType storage_;
  Owned<cl_mem> memory_;
  int64_t width_ = 0;
  int64_t height_ = 0;
};

// One command, with its times moved to the host's steady clock.
struct CommandTimes {
  enum class Kind { kKernel, kWrite, kRead };

  int32_t label = 0;
  Kind kind = Kind::kKernel;
  int64_t queued_ns = 0;
  int64_t start_ns = 0;
  int64_t end_ns = 0;
};

struct BuiltKernel {
  Owned<cl_kernel> handle;
  size_t group_side = 1;  // Of its square work-groups.
};

// One executor's commands, which run in order while the host goes on.
class Queue {
 public:
  static constexpr int32_t kUntimed = -1;

  Queue();

  const BuiltKernel& FindKernel(const std::string& source, const std::string& entry);
  double build_us() const { return build_us_; }

  // Runs a kernel whose arguments are set, over at least `width` by `height` work-items.
  void Launch(const BuiltKernel& kernel, int64_t width, int64_t height);

  // The commands that follow are timed under this label.
  void set_label(int32_t label) { label_ = label; }
  // Waits for every command, and gives the times of those that had a label.
  std::span<const CommandTimes> Finish();

 private:
  friend class Image;

  struct TimedCommand {
    CommandTimes times;  // At first, `queued_ns` is the host's time just before the call.
    Owned<cl_event> event;
  };

  // `enqueue` takes the place for an event, which is null when none is wanted.
  template <typename Enqueue>
  void Submit(CommandTimes::Kind kind, std::string_view action, const Enqueue& enqueue);

  Owned<cl_command_queue> handle_;
  std::map<std::pair<cl_program, std::string>, BuiltKernel> kernels_;
  double build_us_ = 0;
  int32_t label_ = kUntimed;
  int64_t launches_ = 0;
  std::vector<TimedCommand> pending_;
  std::vector<CommandTimes> finished_;
};

}  // namespace lamina::opencl
