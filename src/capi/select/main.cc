// lamina-select PROGRAM.lam...: prints the source of LinkedContents for a runtime that runs just
// those programs.

#include <algorithm>
#include <cstdio>
#include <set>

#include "capi/contents.h"
#include "runtime/custom_operators.h"

namespace lamina::capi {
namespace {

class Selection {
 public:
  void Add(const std::string& path) {
    const SharedBytes image = MapFile(path);
    try {
      const StoredNeeds needs = ReadStoredNeeds(image.bytes);
      has_vm_ = has_vm_ || needs.vm;
      has_gpu_ = has_gpu_ || needs.gpu;
      for (const StoredKernel& kernel : needs.kernels) Add(kernel);
    } catch (const Error& error) {
      RethrowWithContext(error, path);
    }
  }

  std::string Source() const {
    return fmt::format(
        R"(#include <array>

#include "capi/contents.h"

namespace lamina::capi {{

{}{}{}
const Contents& LinkedContents() {{
  static constexpr Contents kSelected = {{.op_families = kOps, .variant_families = kVariants,
      .selection = kKernels{}{}}};
  return kSelected;
}}

}}  // namespace lamina::capi
)",
        Table("Family<OpDef>", "kOps", op_families_),
        Table("Family<Variant>", "kVariants", variant_families_),
        Table("StoredKernel", "kKernels", kernels_),
        has_vm_ ? ", .make_vm = MakeVirtualMachine, .plan_vm = VmPlanForThreads" : "",
        has_gpu_ ? ", .make_device_executor = MakeDeviceExecutor" : "");
  }

 private:
  using Rows = std::set<std::string>;

  template <typename Entry, typename Matches>
  static bool AddFamily(std::span<const Family<Entry>> families, const Matches& matches,
                        Rows& rows) {
    bool found = false;
    for (const Family<Entry>& family : families) {
      const std::span<const Entry> entries = family.entries();
      if (std::none_of(entries.begin(), entries.end(), matches)) continue;
      rows.insert(fmt::format("{{\"\", {}}}", family.function_name));
      found = true;
    }
    return found;
  }

  // Only names that Lamina itself has reach the source.
  void Add(const StoredKernel& kernel) {
    const Contents& whole = LinkedContents();
    const auto is_op = [&](const OpDef& op) { return op.name == kernel.op; };
    const auto is_variant = [&](const Variant& variant) {
      return StoredKernel{variant.op, variant.id} == kernel;
    };
    if (!AddFamily(whole.op_families, is_op, op_families_)) {
      if (!IsUsersOperatorName(kernel.op)) {
        ThrowUnsupported("it needs the operator {}, which this release does not have", kernel.op);
      }
      fmt::print(stderr, "note: {} is not Lamina's, so the product must register it\n", kernel.op);
      return;
    }
    if (kernel.variant != ReferenceVariant().id &&
        !AddFamily(whole.variant_families, is_variant, variant_families_)) {
      ThrowUnsupported("it needs the kernel {}, which this release does not have", kernel.variant);
    }
    kernels_.insert(fmt::format(R"({{"{}", "{}"}})", kernel.op, kernel.variant));
  }

  static std::string Table(std::string_view type, std::string_view name, const Rows& rows) {
    return fmt::format("constexpr std::array<{}, {}> {} = {{{{\n    {}}}}};\n", type, rows.size(),
                       name, Join({rows.begin(), rows.end()}, ",\n    "));
  }

  Rows op_families_;
  Rows variant_families_;
  Rows kernels_;
  bool has_vm_ = false;
  bool has_gpu_ = false;
};

}  // namespace
}  // namespace lamina::capi

int main(int argc, char** argv) {
  try {
    lamina::capi::Selection selection;
    for (const char* path : std::span(argv + 1, argc - 1)) selection.Add(path);
    return std::fputs(selection.Source().c_str(), stdout) < 0 ? 1 : 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "error: %s\n", error.what());
    return 2;
  }
}
