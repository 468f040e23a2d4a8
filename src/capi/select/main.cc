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
        OwnFamily("OpDef", "Ops", ops_), OwnFamily("Variant", "Variants", variants_),
        "constexpr " + Table("StoredKernel", "kKernels", kernels_),
        has_vm_ ? ", .vm = kVmParts" : "",
        has_gpu_ ? ", .make_device_executor = MakeDeviceExecutor" : "");
  }

 private:
  using Rows = std::set<std::string>;

  template <typename Entry, typename Matches>
  static bool AddEntries(std::span<const NamedFamily<Entry>> families, const Matches& matches,
                         Rows& rows) {
    bool found = false;
    for (const NamedFamily<Entry>& family : families) {
      const Family<Entry> entries = family.entries();
      for (size_t index = 0; index < entries.size(); ++index) {
        if (!matches(*entries[index])) continue;
        rows.insert(fmt::format("{}()[{}]", family.function_name, index));
        found = true;
      }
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
    if (!AddEntries(whole.op_families, is_op, ops_)) {
      if (!IsUsersOperatorName(kernel.op)) {
        ThrowUnsupported("it needs the operator {}, which this release does not have", kernel.op);
      }
      fmt::print(stderr, "note: {} is not Lamina's, so the product must register it\n", kernel.op);
      return;
    }
    if (kernel.variant != ReferenceVariant().id &&
        !AddEntries(whole.variant_families, is_variant, variants_)) {
      ThrowUnsupported("it needs the kernel {}, which this release does not have", kernel.variant);
    }
    kernels_.insert(fmt::format(R"({{"{}", "{}"}})", kernel.op, kernel.variant));
  }

  static std::string Table(std::string_view type, std::string_view name, const Rows& rows) {
    return fmt::format("std::array<{}, {}> {} = {{{{\n    {}}}}};\n", type, rows.size(), name,
                       Join({rows.begin(), rows.end()}, ",\n    "));
  }

  // Defines k<name>, which lists one family of these entries. Optimising across files turns each
  // into its address, and then nothing refers to the rest of the family that it came from.
  static std::string OwnFamily(std::string_view type, std::string_view name, const Rows& rows) {
    return fmt::format(R"([[gnu::flatten]] Family<{0}> Selected{1}() {{
  static const {2}  return kEntries;
}}
constexpr NamedFamily<{0}> k{1}[] = {{{{"", Selected{1}}}}};

)",
                       type, name, Table(fmt::format("const {}*", type), "kEntries", rows));
  }

  Rows ops_;
  Rows variants_;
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
