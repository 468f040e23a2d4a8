#pragma once

#include "plan_generated.h"
#include "program/format/flat_tables.h"
#include "program/plan/plan.h"

namespace lamina {

flatbuffers::Offset<schema::Plan> WritePlan(flatbuffers::FlatBufferBuilder& builder,
                                            const StaticPlan& plan);
StaticPlan ReadPlan(TableReader& reader, const schema::Plan& stored);

}  // namespace lamina
