#include "program/format/plan_file.h"

namespace lamina {

flatbuffers::Offset<schema::Plan> WritePlan(flatbuffers::FlatBufferBuilder& builder,
                                            const StaticPlan& plan) {
  const auto placements = WriteTables(builder, plan.placements, [&](const Placement& placement) {
    return schema::CreatePlacement(builder, static_cast<uint8_t>(placement.region), placement.index,
                                   placement.offset_bytes, placement.pitch, placement.window_rows);
  });
  const auto buffers = WriteTables(builder, plan.buffers, [&](const Buffer& buffer) {
    return schema::CreateBuffer(builder, builder.CreateString(buffer.name), buffer.lower,
                                buffer.upper, buffer.size_bytes, buffer.offset_bytes);
  });
  const auto textures = WriteTables(builder, plan.textures, [&](const Texture& texture) {
    return schema::CreateTexture(builder, texture.width, texture.height, texture.half,
                                 builder.CreateString(texture.scope));
  });
  const auto steps = WriteTables(builder, plan.steps, [&](const Step& step) {
    return schema::CreateStep(builder, step.call, step.workspace_buffer);
  });
  const auto chains = WriteTables(builder, plan.chains, [&](const Chain& chain) {
    return schema::CreateChain(builder, chain.first_step, chain.step_count, chain.strip_rows);
  });
  return schema::CreatePlan(builder, plan.threads, plan.budget_bytes, plan.arena_bytes, placements,
                            buffers, textures, steps, chains, plan.total_budget_bytes);
}

StaticPlan ReadPlan(TableReader& reader, const schema::Plan& stored) {
  StaticPlan plan;
  plan.threads = stored.threads();
  plan.budget_bytes = stored.budget_bytes();
  plan.total_budget_bytes = stored.total_budget_bytes();
  plan.arena_bytes = stored.arena_bytes();
  plan.placements = reader.Tables(stored.placements(), [](const schema::Placement& placement) {
    return Placement{TableReader::EnumUpTo(Region::kTexture, placement.region(), "memory region"),
                     placement.index(), placement.offset_bytes(), placement.pitch(),
                     placement.window_rows()};
  });
  plan.buffers = reader.Tables(stored.buffers(), [&](const schema::Buffer& buffer) {
    return Buffer{reader.String(buffer.name()), buffer.lower(), buffer.upper(), buffer.size_bytes(),
                  buffer.offset_bytes()};
  });
  plan.textures = reader.Tables(stored.textures(), [&](const schema::Texture& texture) {
    return Texture{texture.width(), texture.height(), texture.half(),
                   reader.String(texture.scope())};
  });
  plan.steps = reader.Tables(stored.steps(), [](const schema::Step& step) {
    return Step{step.call(), step.workspace_buffer()};
  });
  plan.chains = reader.Tables(stored.chains(), [](const schema::Chain& chain) {
    return Chain{chain.first_step(), chain.step_count(), chain.strip_rows()};
  });
  return plan;
}

flatbuffers::Offset<schema::VmPlan> WriteVmPlan(flatbuffers::FlatBufferBuilder& builder,
                                                const VmPlan& plan) {
  const auto write_slots = [&](const std::vector<Slot>& slots) {
    std::vector<schema::Slot> stored;
    stored.reserve(slots.size());
    for (const Slot& slot : slots) stored.emplace_back(slot.size_bytes, slot.offset_bytes);
    return builder.CreateVectorOfStructs(stored);
  };
  const auto tensors = write_slots(plan.tensors);
  const auto workspaces = write_slots(plan.workspaces);
  const auto results = write_slots(plan.results);
  const auto prefix = plan.prefix ? WritePlan(builder, plan.prefix->plan) : 0;
  return schema::CreateVmPlan(builder, plan.threads, plan.budget_bytes, plan.total_budget_bytes,
                              plan.arena_bytes, plan.output_bytes, tensors, workspaces, results,
                              builder.CreateVector(plan.overwritten_inputs), plan.prefix_calls(),
                              prefix);
}

VmPlan ReadVmPlan(TableReader& reader, const schema::VmPlan& stored) {
  const auto read_slots = [&](const flatbuffers::Vector<const schema::Slot*>* list) {
    std::vector<Slot> slots;
    for (const schema::Slot& slot : reader.Values(list)) {
      slots.push_back({slot.size_bytes(), slot.offset_bytes()});
    }
    return slots;
  };
  std::optional<StaticPrefix> prefix;
  if (stored.prefix_plan() != nullptr)
    prefix = {stored.prefix_calls(), ReadPlan(reader, *stored.prefix_plan())};
  return {.threads = stored.threads(),
          .budget_bytes = stored.budget_bytes(),
          .total_budget_bytes = stored.total_budget_bytes(),
          .arena_bytes = stored.arena_bytes(),
          .output_bytes = stored.output_bytes(),
          .tensors = read_slots(stored.tensors()),
          .workspaces = read_slots(stored.workspaces()),
          .results = read_slots(stored.results()),
          .overwritten_inputs = reader.Values(stored.overwritten_inputs()),
          .prefix = std::move(prefix)};
}

}  // namespace lamina
