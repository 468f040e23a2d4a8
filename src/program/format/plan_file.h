#pragma once

#include "plan_generated.h"
#include "program/bounded/vm_plan.h"
#include "program/format/flat_tables.h"
#include "program/plan/plan.h"

namespace lamina {

flatbuffers::Offset<schema::Plan> WritePlan(flatbuffers::FlatBufferBuilder& builder,
                                            const StaticPlan& plan);
StaticPlan ReadPlan(TableReader& reader, const schema::Plan& stored);

flatbuffers::Offset<schema::VmPlan> WriteVmPlan(flatbuffers::FlatBufferBuilder& builder,
                                                const VmPlan& plan);
VmPlan ReadVmPlan(TableReader& reader, const schema::VmPlan& stored);

}  // namespace lamina
