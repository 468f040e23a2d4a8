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

}  // namespace lamina
