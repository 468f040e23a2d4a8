#include "import/onnx/old_forms.h"

#include "import/onnx/naming.h"

namespace lamina::onnx {
namespace {

// The first opset in which an operator has the operands and the meaning that it has in opset 7.
constexpr std::pair<std::string_view, int> kSettledSince[] = {
    {"Cast", 6}, {"Concat", 4},  {"GlobalLpPool", 2}, {"GRU", 7},   {"LpPool", 2}, {"LSTM", 7},
    {"Pad", 2},  {"Reshape", 5}, {"RNN", 7},          {"Split", 2}, {"Tile", 6},   {"Upsample", 7},
};

bool MeansTheSameInOldestOpset(const Node& node) {
  for (const auto& [op, opset] : kSettledSince) {
    if (node.op == op) return node.opset >= opset;
  }
  if (node.op == "BatchNormalization" || node.op == "Dropout") return node.attrs.Flag("is_test");
  return true;
}

// Marks a node until AlignOldBroadcasts has seen it.
constexpr std::string_view kBroadcastAxis = "lamina_broadcast_axis";

// Where the second operand's axes begin among the first's. Otherwise they align as in NumPy.
std::optional<int64_t> OldBroadcastAxis(const Node& node) {
  if (node.op == "PRelu") return 1;
  if (!node.attrs.Flag("broadcast") || !node.attrs.Has("axis")) return std::nullopt;
  return node.attrs.Int("axis");
}

// Appends axes of size 1 to the second operand. The steps fold away once ranks are known.
void AlignOldBroadcast(Model& model, Node& node, int64_t axis) {
  const auto step = [&](std::string_view role, std::string_view op, std::vector<Value*> inputs,
                        Attributes attributes = {}) {
    return AddBefore(model, node, fmt::format("{}:{}", node.provenance.name, role), op,
                     std::move(inputs), std::move(attributes));
  };
  const auto list_of = [&](std::string_view role, int64_t number) {
    return model.NewConstant(fmt::format("{}:{}", node.provenance.name, role),
                             Tensor::Copy(DType::kInt64, {1}, &number));
  };
  Value* dims = step("dims", "Shape", {node.input(1)});
  Value* end = step("end", "Add", {step("rank", "Shape", {dims}), list_of("axis", axis)});
  Value* whole = step("whole_rank", "Shape", {step("whole_dims", "Shape", {node.input(0)})});
  Value* count = step("count", "Max", {step("gap", "Sub", {whole, end}), list_of("zero", 0)});
  Value* ones = step("ones", "Expand", {list_of("one", 1), count});
  Value* shape = step("shape", "Concat", {dims, ones}, {{"axis", int64_t{0}}});
  node.SetInput(1, step("aligned", "Reshape", {node.input(1), shape}));
}

void NestBatchedScan(Model& model, Node& scan) {
  const std::string& id = scan.provenance.name;
  const auto items_of = [&](const std::vector<Value*>& batches, std::string_view role) {
    std::vector<Value*> items;
    items.reserve(batches.size());
    while (items.size() < batches.size()) {
      items.push_back(model.NewValue(fmt::format("{}/{}{}", id, role, items.size())));
    }
    return items;
  };
  if (scan.input_count() < 2) ThrowInvalid("{}: it has nothing to scan", Describe(scan));
  scan.SetInputs({scan.inputs().begin() + 1, scan.inputs().end()});

  auto batch_body = std::make_unique<Graph>();
  batch_body->name = id + "/batch";
  batch_body->inputs = items_of(scan.inputs(), "input");
  Node& inner = *batch_body->Insert(nullptr, kScanOp, batch_body->inputs,
                                    items_of(scan.outputs(), "output"), scan.attrs);
  if (const AttributeValue* directions = scan.attrs.Find("directions")) {
    inner.attrs.Set("scan_input_directions", *directions);
    inner.attrs.Erase("directions");
  }
  inner.provenance = {.name = id + "/sequence", .shared_layers = scan.provenance.layers};
  inner.subgraphs.swap(scan.subgraphs);
  batch_body->sink().SetInputs(inner.outputs());

  scan.SetOp(kScanOp, {{"num_scan_inputs", int64_t{scan.input_count()}}});
  scan.subgraphs.push_back(std::move(batch_body));
}

}  // namespace

void RaiseToOldestOpset(Node& node) {
  if (!MeansTheSameInOldestOpset(node)) {
    ThrowUnsupported("its form in opset {}; onnx.version_converter can raise the model to opset {}",
                     node.opset, kOldestOpset);
  }
  if (const std::optional<int64_t> axis = OldBroadcastAxis(node)) {
    node.attrs.Erase("axis");
    if (*axis >= 0) node.attrs.Set(kBroadcastAxis, *axis);
  }
  for (const std::string_view obsolete : {"broadcast", "consumed_inputs", "is_test"}) {
    node.attrs.Erase(obsolete);
  }
  node.opset = kOldestOpset;
}

void AlignOldBroadcasts(Model& model) {
  model.ForEachNode([&](Node& node) {
    if (!node.attrs.Has(kBroadcastAxis)) return;
    const int64_t axis = node.attrs.Int(kBroadcastAxis);
    node.attrs.Erase(kBroadcastAxis);
    if (node.input(0) == nullptr || node.input(1) == nullptr || axis > Shape::kMaxRank) {
      ThrowInvalid("{}: it cannot broadcast along the axis {}", Describe(node), axis);
    }
    AlignOldBroadcast(model, node, axis);
  });
}

void NestBatchedScans(Model& model) {
  std::vector<Node*> scans;
  model.ForEachNode([&](Node& node) {
    if (node.op == kScanOp && node.opset < 9) scans.push_back(&node);
  });
  for (Node* scan : scans) NestBatchedScan(model, *scan);
}

}  // namespace lamina::onnx
