#include "import/onnx/old_forms.h"

namespace lamina::onnx {
namespace {

// The first opset in which an operator has the operands and the meaning that it has in opset 7.
constexpr std::pair<std::string_view, int> kSettledSince[] = {
    {"Cast", 6},  {"Concat", 4}, {"GlobalLpPool", 2}, {"GRU", 7},     {"LpPool", 2},
    {"LSTM", 7},  {"Pad", 2},    {"PRelu", 7},        {"Reshape", 5}, {"RNN", 7},
    {"Split", 2}, {"Tile", 6},   {"Upsample", 7},
};

bool MeansTheSameInOldestOpset(const Node& node) {
  for (const auto& [op, opset] : kSettledSince) {
    if (node.op == op) return node.opset >= opset;
  }
  if (node.op == "BatchNormalization" || node.op == "Dropout") return node.attrs.Flag("is_test");
  // Without an axis, the old broadcasting is a special case of NumPy's.
  return !(node.attrs.Flag("broadcast") && node.attrs.Has("axis"));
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
  for (const std::string_view obsolete : {"broadcast", "consumed_inputs", "is_test"}) {
    node.attrs.Erase(obsolete);
  }
  node.opset = kOldestOpset;
}

void NestBatchedScans(Model& model) {
  std::vector<Node*> scans;
  model.ForEachNode([&](Node& node) {
    if (node.op == kScanOp && node.opset < 9) scans.push_back(&node);
  });
  for (Node* scan : scans) NestBatchedScan(model, *scan);
}

}  // namespace lamina::onnx
