#include "kernels/cpu/families.h"
#include "kernels/opencl/families.h"
#include "kernels/registry.h"

namespace lamina {
namespace {

std::shared_ptr<const Registry> CollectBuiltIns() {
  auto registry = std::make_shared<Registry>();
  for (const OpDef* op : AllOps()) registry->Add(std::span(op, 1));
  for (const Family<Variant> family :
       {cpu::ConvVariants(),         cpu::WinogradConvVariants(), cpu::OtherConvVariants(),
        cpu::UnpackedConvVariants(), cpu::MatMulVariants(),       cpu::GeneralMatMulVariants(),
        cpu::PoolingVariants(),      cpu::ElementwiseVariants(),  cpu::TypedVariants(),
        cpu::MovementVariants(),     cpu::ReductionVariants(),    cpu::ContractionVariants(),
        cpu::SoftmaxVariants(),      cpu::NormVariants(),         cpu::AttentionVariants(),
        cpu::ResizeVariants(),       cpu::RecurrentVariants(),    cpu::QuantizedVariants(),
        cpu::ForestVariants(),       cpu::BlockVariants(),        cpu::NarrowVariants(),
        cpu::PairVariants(),         cpu::CrossedVariants(),      cpu::GroupedConvVariants(),
        opencl::WindowVariants(),    opencl::MatMulVariants(),    opencl::ElementwiseVariants(),
        opencl::PixelVariants(),     opencl::TransferVariants()}) {
    for (const Variant* variant : family) registry->Add(std::span(variant, 1));
  }
  return registry;
}

}  // namespace

const std::shared_ptr<const Registry>& BuiltInRegistry() {
  static const std::shared_ptr<const Registry> kRegistry = CollectBuiltIns();
  return kRegistry;
}

}  // namespace lamina
