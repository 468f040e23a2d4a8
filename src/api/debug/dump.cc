#include "api/debug/dump_folder.h"
#include "api/debug/tvm_dump.h"
#include "api/plans.h"
#include "base/error.h"
#include "lamina/debug.h"
#include "session/module_impl.h"

namespace lamina {

void RunAndDump(Module& module, const std::string& folder, const DumpOptions& options) {
  if (folder.empty()) ThrowInvalid("the dump folder's name is empty");
  if (options.tvm_files) StaticDef(module.program(), "TVM's dump format");
  Module::Impl& impl = module.impl();
  const ProgramDef& program = impl.def();
  const int64_t frame = impl.frame();

  DumpWriter writer(program, FrameFolder(folder, frame, module.sequence_length()));
  std::vector<std::string> files(program.tensors.size());
  impl.Capture({}, [&](const CapturedCall& captured) {
    for (size_t i = 0; i < captured.outputs.size(); ++i) {
      const TensorId tensor = program.calls[captured.call].outputs[i];
      files[tensor] = writer.Add(captured.call, tensor, captured.outputs[i]);
    }
    if (const auto& progress = module.control().progress) {
      progress("Writing tensors", captured.call, std::ssize(program.calls));
    }
  });
  writer.Finish();
  if (options.tvm_files && frame == 0) WriteTvmDump(module, files, folder);
}

}  // namespace lamina
