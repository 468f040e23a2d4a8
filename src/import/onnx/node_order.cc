#include "import/onnx/node_order.h"

#include <algorithm>
#include <queue>
#include <unordered_map>
#include <unordered_set>

#include "base/error.h"

namespace lamina::onnx {
namespace {

void CollectOuterReads(const GraphProto& graph, std::vector<std::string_view>& reads);

void CollectReads(const NodeProto& node, std::vector<std::string_view>& reads) {
  reads.insert(reads.end(), node.inputs.begin(), node.inputs.end());
  for (const AttributeProto& attribute : node.attributes) {
    for (const GraphProto& subgraph : attribute.graph) CollectOuterReads(subgraph, reads);
  }
}

void CollectOuterReads(const GraphProto& graph, std::vector<std::string_view>& reads) {
  std::unordered_set<std::string_view> defined;
  std::vector<std::string_view> all_reads;
  for (const ValueInfoProto& input : graph.inputs) defined.insert(input.name);
  for (const InitializerProto& initializer : graph.initializers) defined.insert(initializer.name);
  for (const ValueInfoProto& output : graph.outputs) all_reads.push_back(output.name);
  for (const NodeProto& node : graph.nodes) {
    defined.insert(node.outputs.begin(), node.outputs.end());
    CollectReads(node, all_reads);
  }
  for (const std::string_view name : all_reads) {
    if (!defined.contains(name)) reads.push_back(name);
  }
}

}  // namespace

std::vector<const NodeProto*> SortNodes(const GraphProto& graph) {
  const size_t count = graph.nodes.size();
  std::unordered_map<std::string_view, size_t> producers;
  for (size_t index = 0; index < count; ++index) {
    for (const std::string_view output : graph.nodes[index].outputs) {
      if (!output.empty()) producers.emplace(output, index);
    }
  }

  std::vector<std::vector<size_t>> readers(count);
  std::vector<size_t> awaited(count);
  std::priority_queue<size_t, std::vector<size_t>, std::greater<>> ready;
  std::vector<std::string_view> reads;
  for (size_t index = 0; index < count; ++index) {
    reads.clear();
    CollectReads(graph.nodes[index], reads);
    for (const std::string_view name : reads) {
      const auto producer = producers.find(name);
      if (producer == producers.end()) continue;
      readers[producer->second].push_back(index);
      ++awaited[index];
    }
    if (awaited[index] == 0) ready.push(index);
  }

  std::vector<const NodeProto*> sorted;
  while (!ready.empty()) {
    const size_t index = ready.top();
    ready.pop();
    sorted.push_back(&graph.nodes[index]);
    for (const size_t reader : readers[index]) {
      if (--awaited[reader] == 0) ready.push(reader);
    }
  }
  if (sorted.size() != count) {
    const auto stuck = std::find_if(awaited.begin(), awaited.end(), [](size_t n) { return n > 0; });
    ThrowInvalid("the graph has a cycle: {} can never run",
                 DescribeNode(graph.nodes[stuck - awaited.begin()]));
  }
  return sorted;
}

std::string DescribeNode(const NodeProto& node) {
  if (!node.name.empty()) return fmt::format("node '{}' ({})", node.name, node.op_type);
  return fmt::format("node '{}:{}'", node.op_type, node.outputs.empty() ? "" : node.outputs[0]);
}

}  // namespace lamina::onnx
