#pragma once

// Images, sounds and arrays, read as a model's inputs. It needs Lamina::compiler.

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "lamina/control.h"
#include "lamina/program.h"

namespace lamina {

// A pixel of 0 to 255 becomes (pixel * image_scale - image_mean) / image_std.
struct DataOptions {
  // One number, one for each of the model's channels ("0.5,0.5,0.4"), "imagenet" or "clip". A named
  // mean brings its deviation along.
  std::string image_mean;
  std::string image_std;
  // Such as "1" or "1/255". Empty: 1/255, but 1 for integer inputs and with a mean or deviation
  // above 1.
  std::string image_scale;
  std::string image_order;   // "rgb" or "bgr".
  std::string image_resize;  // "crop", which keeps proportions and takes the centre, or "stretch".
  int sample_rate = 16000;   // What the model expects. Other sounds are resampled.
  Control control;           // For notes, such as which files were left out.
};

// A PNG or JPEG image, a WAV sound, a .npy file, the input's array in an .npz file, or an ONNX
// tensor. Images and sounds get the input's type and shape, and keep their size where that is open.
// An array may stay in its mapped file, and so must not be written.
Tensor ReadInput(const std::string& path, const PortInfo& input, const DataOptions& options = {});
// For Module::SetInputSequence: an array, a sound cut into frames, or the samples of a folder.
Tensor ReadInputSequence(const std::string& path, const PortInfo& input,
                         const DataOptions& options = {});

// Inputs for many runs. They are read on demand, in any order, from one thread at a time.
class Samples {
 public:
  virtual ~Samples() = default;

  virtual int64_t size() const = 0;
  // By input name, with each input's type and rank. Every sample has the same names.
  virtual std::map<std::string, Tensor> Read(int64_t index) = 0;
  // Equal for neighbours that come from one file, such as the frames of a sound. A model with state
  // takes those as one stream.
  virtual int64_t file_of(int64_t index) const { return index; }
};

// Each of `data` is [NAME=]PATH: a file as ReadInput takes it, where an array's first axis counts
// samples and a sound is cut into frames, or a folder of such files. A path with a single sample
// serves them all. Give only the inputs that need data, with the shapes that they will have.
std::unique_ptr<Samples> OpenSamples(const std::vector<std::string>& data,
                                     const std::vector<PortInfo>& inputs,
                                     const DataOptions& options = {});

}  // namespace lamina
