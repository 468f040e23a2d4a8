#include "import/tflite/builtins/builtin.h"

#include <map>

#include "import/tflite/builtins/translation.h"

namespace lamina::tflite {
namespace {

const std::map<std::string_view, const Builtin*>& BuiltinsByName() {
  static const auto kBuiltins = [] {
    std::map<std::string_view, const Builtin*> builtins;
    for (const auto family :
         {ConvolutionBuiltins, DetectionBuiltins, ElementwiseBuiltins, GeneratorBuiltins,
          ImageBuiltins, IndexingBuiltins, ProductBuiltins, RecurrentBuiltins, ReductionBuiltins,
          ShapingBuiltins, SignalBuiltins, SlicingBuiltins}) {
      for (const Builtin& builtin : family()) builtins[builtin.name] = &builtin;
    }
    return builtins;
  }();
  return kBuiltins;
}

std::string AllAttributeNames() {
  std::string names = fmt::format("{} {}", kBuiltinAttribute, kEncodingAttributes);
  for (const auto& [name, builtin] : BuiltinsByName()) {
    if (builtin->options == nullptr) continue;
    for (const Option& option : builtin->options->options) {
      if (!option.name.empty()) names += fmt::format(" {}", option.name);
    }
  }
  return names;
}

}  // namespace

const Builtin* FindBuiltin(std::string_view name) {
  const auto found = BuiltinsByName().find(name);
  return found != BuiltinsByName().end() ? found->second : nullptr;
}

const Composite& BuiltinComposite() {
  static const std::string kAttributes = AllAttributeNames();
  static const Composite kComposite = {.name = "tflite",
                                       .inputs = {0, Arity::kAny - 1},
                                       .outputs = kOneOrMore,
                                       .attributes = kAttributes,
                                       .expand = Translation::Translate};
  return kComposite;
}

}  // namespace lamina::tflite
