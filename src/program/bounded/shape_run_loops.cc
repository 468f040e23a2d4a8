// How a ShapeRun follows Loop and Scan.

#include <algorithm>
#include <utility>

#include "program/bounded/shape_run.h"

namespace lamina {
namespace {

// Exporters give a `while` loop a huge trip count, which is no real limit.
constexpr int64_t kMostPlannedTrips = int64_t{1} << 24;
constexpr int64_t kMostFollowedTrips = 20'000;

std::optional<int64_t> KnownScalar(const Tensor& contents) {
  if (!contents.defined() || contents.shape().element_count() != 1) return std::nullopt;
  return ViewOf(contents).IntAt(0);
}

}  // namespace

struct ShapeRun::Loop {
  const Call* call = nullptr;
  FunctionId body = 0;
  LoopSignature signature;
  std::optional<int64_t> most_trips;
  std::optional<int64_t> condition = 1;  // Nothing if the data decides.
  bool may_stop_early = false;           // For all that is known of its trip count.
  Values carried;
  Values scanned_slices;
  Values stacked_slices;  // Of the last trip.
  int64_t trips = 0;
  int64_t trips_to_hold = 0;  // What its stacks need room for.
};

ShapeRun::Values ShapeRun::RunLoop(const Call& call, FunctionId body) {
  Loop loop = StartLoop(call, body);
  const bool has_trips = loop.most_trips != 0 && loop.condition != 0;
  if (has_trips && !RunAllTripsAsOne(loop)) RunTripByTrip(loop);
  return EndLoop(loop);
}

ShapeRun::Loop ShapeRun::StartLoop(const Call& call, FunctionId body) {
  Loop loop{&call, body, ReadLoopSignature(call)};
  auto input = call.inputs.begin() + loop.signature.first_carried_input();
  for (int index = 0; index < loop.signature.carried; ++index) {
    loop.carried.push_back(values_[*input++]);
  }
  for (const ScanAxis& scan : loop.signature.scanned) {
    const Shape& whole = values_[*input++].shape;
    const int axis = NormalizeAxis(scan.axis, whole.rank());
    loop.most_trips = whole[axis];
    loop.scanned_slices.push_back({WithAxisRemoved(whole, axis)});
  }
  if (loop.signature.is_scan) return loop;
  if (call.inputs[0] != kNoTensor) {
    const std::optional<int64_t> count = KnownScalar(values_[call.inputs[0]].contents);
    if (count && *count <= kMostPlannedTrips) loop.most_trips = std::max<int64_t>(*count, 0);
    loop.may_stop_early = !count;
  }
  if (call.inputs[1] != kNoTensor) loop.condition = KnownScalar(values_[call.inputs[1]].contents);
  return loop;
}

void ShapeRun::RunTrip(Loop& loop, std::optional<int64_t> trip) {
  const std::vector<TensorId>& parameters = program_.functions[loop.body].parameters;
  Values arguments;
  const auto add_counter = [&](std::optional<int64_t> number) {
    const TensorDef& declared = program_.tensors[parameters[arguments.size()]];
    Value& counter = arguments.emplace_back(Value{FilledShape(declared.shape.rank(), 1)});
    if (!number) return;
    counter.contents = Tensor::Zeros(declared.dtype, counter.shape);
    StoreFromDouble(declared.dtype, counter.contents.data(), 0, static_cast<double>(*number));
  };
  if (!loop.signature.is_scan) {
    add_counter(trip);
    add_counter(1);
  }
  auto carried_parameter = parameters.begin() + std::ssize(arguments);
  arguments.insert(arguments.end(), loop.carried.begin(), loop.carried.end());
  arguments.insert(arguments.end(), loop.scanned_slices.begin(), loop.scanned_slices.end());

  const Values results = RunFunction(loop.body, std::move(arguments));
  auto result = results.begin();
  if (!loop.signature.is_scan) loop.condition = KnownScalar(result++->contents);
  for (Value& value : loop.carried) {
    value = *result++;
    const TensorId parameter = *carried_parameter++;
    Reserve(parameter, ByteSize(program_.tensors[parameter].dtype, value.shape));
  }
  loop.stacked_slices.assign(result, results.end());
}

// Succeeds if shapes depend neither on the trip's number nor on the carried values, and do not
// change. The number of trips then matters only to what the loop stacks.
bool ShapeRun::RunAllTripsAsOne(Loop& loop) {
  if (!loop.most_trips && !loop.signature.stacked.empty()) return false;
  Loop steady = loop;
  for (Value& value : steady.carried) value.contents = {};
  const bool outer_need = needs_exact_shapes_;
  needs_exact_shapes_ = outer_need || loop.most_trips.has_value();
  try {
    RunTrip(steady, std::nullopt);
    needs_exact_shapes_ = outer_need;
  } catch (const Unbounded&) {
    needs_exact_shapes_ = outer_need;
    return false;
  } catch (const Error&) {
    needs_exact_shapes_ = outer_need;
    return false;
  }
  for (size_t index = 0; index < loop.carried.size(); ++index) {
    if (steady.carried[index].shape != loop.carried[index].shape) return false;
    steady.carried[index].contents = {};
  }
  if (!loop.signature.stacked.empty()) {
    const bool runs_all = loop.condition == 1 && steady.condition == 1;
    steady.trips_to_hold = *loop.most_trips;
    steady.trips = runs_all ? *loop.most_trips : (*pick_)(0, *loop.most_trips);
  }
  loop = std::move(steady);
  return true;
}

void ShapeRun::RunTripByTrip(Loop& loop) {
  std::optional<int64_t> end = loop.most_trips;
  bool has_picked_end = false;
  for (; loop.condition != 0 && loop.trips != end; ++loop.trips) {
    if ((!loop.condition || loop.may_stop_early) && !has_picked_end) {
      if (!end) {
        throw Unbounded{fmt::format("the sizes in {} depend on its trips, which have no limit",
                                    CallLabel(*loop.call))};
      }
      has_picked_end = true;
      end = (*pick_)(loop.trips, *end);
      if (loop.trips == end) break;
    }
    if (loop.trips == kMostFollowedTrips) {
      throw Unbounded{fmt::format("the sizes in {} depend on its trips, which are over {}",
                                  CallLabel(*loop.call), kMostFollowedTrips)};
    }
    RunTrip(loop, loop.trips);
  }
  loop.trips_to_hold = loop.trips;
}

ShapeRun::Values ShapeRun::EndLoop(Loop& loop) {
  Values outputs = std::move(loop.carried);
  const std::vector<TensorId>& results = program_.functions[loop.body].results();
  for (size_t index = 0; index < loop.signature.stacked.size(); ++index) {
    const TensorId output = loop.call->outputs[outputs.size()];
    Shape slice;
    if (!loop.stacked_slices.empty()) {
      slice = loop.stacked_slices[index].shape;
    } else {
      const size_t result = loop.signature.first_carried_result() + outputs.size();
      for (const int64_t dim : program_.tensors[results[result]].shape) {
        slice.push_back(std::max<int64_t>(dim, 0));
      }
    }
    Reserve(output,
            CheckedMul(loop.trips_to_hold, ByteSize(program_.tensors[output].dtype, slice)));
    const int axis = NormalizeAxis(loop.signature.stacked[index].axis, slice.rank() + 1);
    outputs.push_back({WithAxisInserted(slice, axis, loop.trips)});
  }
  return outputs;
}

}  // namespace lamina
