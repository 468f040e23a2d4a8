#include "api/debug/tvm_dump.h"

#include <numeric>

#include "api/folders.h"
#include "lamina/compiler.h"
#include "report/tvm/tvm_formats.h"
#include "session/module_impl.h"
#include "session/tensor_conversion.h"

namespace lamina {
namespace {

// TVM's .params format: a list of names, then a list of tensors, little-endian and unpadded.
class ParamsFile {
 public:
  ParamsFile(const std::string& path, const std::vector<std::string>& names) : file_(path) {
    Put<uint64_t>({kListMagic, 0, names.size()});
    for (const std::string& name : names) {
      Put<uint64_t>({name.size()});
      file_.Write(name);
    }
    Put<uint64_t>({names.size()});
  }

  void Add(const Tensor& tensor) {
    if (tensor.dtype() == DType::kString) ThrowUnsupported("TVM's dump files cannot hold strings");
    Put<uint64_t>({kTensorMagic, 0});
    Put<int32_t>({kCpuDeviceType, 0, tensor.shape().rank()});
    const auto bits = static_cast<uint8_t>(8 * ElementSize(tensor.dtype()));
    Put<uint8_t>({TypeCode(tensor.dtype()), tensor.dtype() == DType::kBool ? uint8_t{1} : bits});
    Put<uint16_t>({1});  // Lanes.
    file_.Write(std::as_bytes(tensor.shape().dims()));
    Put<int64_t>({tensor.size_bytes()});
    file_.Write(
        {static_cast<const std::byte*>(tensor.data()), static_cast<size_t>(tensor.size_bytes())});
  }

  void Commit() { file_.Commit(); }

 private:
  static constexpr uint64_t kListMagic = 0xF7E58D4F05049CB7;
  static constexpr uint64_t kTensorMagic = 0xDD5E40F096B4A13F;
  static constexpr int32_t kCpuDeviceType = 1;

  // DLPack's. TVM's bool is an unsigned integer of one bit.
  static uint8_t TypeCode(DType dtype) {
    if (IsFloat(dtype)) return 2;
    return DTypeName(dtype).starts_with("int") ? 0 : 1;
  }

  template <typename T>
  void Put(std::initializer_list<T> values) {
    file_.Write(std::as_bytes(std::span(values.begin(), values.size())));
  }

  AtomicFile file_;
};

// A packed weight has no shape of its own, so it is given as its bytes.
Tensor ConstantForDump(const TensorDef& tensor) {
  const std::span<const std::byte> bytes = tensor.data.bytes;
  if (tensor.is_packed) return Tensor::Borrow(DType::kUint8, {std::ssize(bytes)}, bytes.data());
  return InOnnxLayout(Tensor::Borrow(tensor.dtype, tensor.shape, bytes.data()), tensor.layout);
}

void WriteTvmTensors(Module& module, const std::vector<std::string>& files,
                     const std::string& path) {
  const ProgramDef& program = module.impl().def();
  const std::vector<TvmNode> nodes = TvmNodes(program);
  std::vector<std::string> names;
  for (size_t node = 0; node < nodes.size(); ++node) {
    for (size_t output = 0; output < nodes[node].entries.size(); ++output) {
      names.push_back(
          fmt::format("{}____topo-index:{}____output-num:{}", nodes[node].name, node, output));
    }
  }
  ParamsFile params(path, names);
  const std::vector<Tensor> inputs = module.impl().inputs().at_frame(0);
  for (size_t node = 0; node < nodes.size(); ++node) {
    for (const TensorId id : nodes[node].entries) {
      if (node < inputs.size()) {
        params.Add(inputs[node]);
      } else {
        params.Add(nodes[node].call < 0 ? ConstantForDump(program.tensors[id])
                                        : MapTensorFile(files[id]));
      }
    }
  }
  params.Commit();
}

std::vector<double> MeanCallTimes(Module& module) {
  constexpr int kRuns = 10;
  std::vector<double> times_us(module.impl().def().calls.size());
  Module spare = module.impl().Clone(module.program());
  for (const CallSamples& call : spare.impl().Profile({.runs = kRuns}).calls) {
    if (call.call < 0 || call.call >= std::ssize(times_us)) continue;
    times_us[call.call] = std::accumulate(call.time_us.begin(), call.time_us.end(), 0.0) / kRuns;
  }
  return times_us;
}

}  // namespace

void WriteTvmDump(Module& module, const std::vector<std::string>& files, const std::string& root) {
  const ProgramDef& program = module.impl().def();
  const std::string folder =
      JoinPath(root, program.device == DeviceKind::kCpu ? "_tvmdbg_device_CPU_0"
                                                        : "_tvmdbg_device_OPENCL_0");
  MakeFolders(folder);
  WriteFile(JoinPath(folder, "_tvmdbg_graph_dump.json"), TvmDebugGraphJson(program));
  WriteTvmTensors(module, files, JoinPath(folder, "output_tensors.params"));
  WriteFile(JoinPath(folder, "_tvmdbg_execution_trace.json"),
            TvmDebugTraceJson(program, MeanCallTimes(module)));
}

}  // namespace lamina
