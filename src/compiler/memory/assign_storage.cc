#include "compiler/memory/assign_storage.h"

#include <algorithm>

#include "compiler/memory/load_profile.h"
#include "program/plan_nesting.h"
#include "program/strips.h"

namespace lamina {
namespace {

// Nesting moves every tensor of a part, and the verifier compares parts in pairs. Past this many
// tensors the call copies instead, which keeps both linear in the size of the model.
constexpr size_t kMostNestedTensors = 1024;

// Tensors that share one piece of memory.
struct Storage {
  std::vector<TensorId> tensors;
  Region region = Region::kArena;
  int32_t index = 0;  // As Placement::index.
  int64_t bytes = 0;
  CallId first_write = -1;
  CallId last_write = -1;
  CallId last_use = -1;

  void ExtendOver(const Storage& other) {
    first_write = std::min(first_write, other.first_write);
    last_write = std::max(last_write, other.last_write);
    last_use = std::max(last_use, other.last_use);
  }
};

class StorageAssigner {
 public:
  StorageAssigner(const ProgramDef& program, int threads)
      : program_(program),
        call_count_(static_cast<CallId>(program.calls.size())),
        lifetimes_(TensorLifetimes(program)),
        chain_of_(call_count_, nullptr),
        is_alias_(call_count_),
        dense_uses_(program.tensors.size()),
        storages_(program.tensors.size()),
        storage_of_(program.tensors.size(), nullptr),
        profile_(call_count_) {
    plan_.threads = threads;
    plan_.placements.resize(program.tensors.size());
  }

  StaticPlan Assign(std::span<const ChainChoice> chains) {
    for (const ChainChoice& chain : chains) AddChain(chain);
    StartWithOneStorageEach();
    for (CallId call = 0; call < call_count_; ++call) {
      CountDenseUses(call, 1);
      if (program_.calls[call].def->is_view) {
        TryView(call);
      } else if (chain_of_[call] == nullptr) {
        TryInPlace(call);
      }
    }
    BuildProfile();
    for (CallId call = 0; call < call_count_; ++call) {
      if (!program_.calls[call].def->is_view && chain_of_[call] == nullptr) TryNesting(call);
    }
    WritePlan(chains);
    return std::move(plan_);
  }

 private:
  const TensorDef& Def(TensorId id) const { return program_.tensors[id]; }
  Storage* StorageOf(TensorId id) const { return id == kNoTensor ? nullptr : storage_of_[id]; }

  // Whatever a chain touches exists for the whole chain.
  CallId TurnBegin(CallId call) const { return chain_of_[call] ? chain_of_[call]->first : call; }
  CallId TurnEnd(CallId call) const {
    return chain_of_[call] ? chain_of_[call]->first + chain_of_[call]->count : call + 1;
  }

  void AddChain(const ChainChoice& chain) {
    const auto stages = std::span(program_.calls).subspan(chain.first, chain.count);
    const StripSchedule schedule = ScheduleStrips(program_, stages, chain.strip_rows).value();
    for (int32_t stage = 0; stage < chain.count; ++stage) {
      chain_of_[chain.first + stage] = &chain;
      const TensorId id = stages[stage].outputs[0];
      if (lifetimes_[id].last_use < chain.first + chain.count) {
        plan_.placements[id].window_rows = schedule.window_rows[stage];
      }
    }
  }

  void StartWithOneStorageEach() {
    const auto start = [&](TensorId id) {
      const int64_t window_rows = plan_.placements[id].window_rows;
      Storage& storage = storages_[id];
      storage.bytes = window_rows != 0 ? window_rows * RowBytes(Def(id)) : TensorBytes(Def(id));
      if (storage.bytes == 0 || Def(id).device != DeviceKind::kCpu) return;
      storage.tensors = {id};
      storage.first_write = storage.last_write = lifetimes_[id].producer;
      storage.last_use = lifetimes_[id].last_use;
      storage_of_[id] = &storage;
    };
    for (const Call& call : program_.calls) {
      for (const TensorId id : call.outputs) start(id);
    }
    for (int32_t index = static_cast<int32_t>(program_.outputs.size()) - 1; index >= 0; --index) {
      const TensorId id = program_.outputs[index].tensor;
      storages_[id].region = Region::kOutput;
      storages_[id].index = index;
      ++dense_uses_[id];
    }
    for (int32_t index = 0; index < std::ssize(program_.inputs); ++index) {
      const TensorId id = program_.inputs[index].tensor;
      start(id);
      storages_[id].region = Region::kInput;
      storages_[id].index = index;
      storages_[id].last_use = Lifetime::kForever;
    }
  }

  // Counts the places where a call needs an operand to be dense.
  void CountDenseUses(CallId id, int change) {
    const Call& call = program_.calls[id];
    for (int index = 0; index < std::ssize(call.inputs); ++index) {
      const bool takes_pitch = !call.def->is_view && call.variant->pitched_inputs.Has(index);
      if (call.inputs[index] != kNoTensor && !takes_pitch)
        dense_uses_[call.inputs[index]] += change;
    }
    for (const TensorId output : call.outputs) {
      const bool takes_pitch =
          !call.def->is_view && call.variant->pitched_output && output == call.outputs[0];
      if (!takes_pitch) dense_uses_[output] += change;
    }
  }

  // Moves the tensors of `guest` to `place`, inside `host`.
  void Merge(Storage& host, Storage& guest, const Placement& place) {
    for (const TensorId id : guest.tensors) {
      plan_.placements[id].offset_bytes += place.offset_bytes;
      if (place.pitch != 0) plan_.placements[id].pitch = place.pitch;
      storage_of_[id] = &host;
      host.tensors.push_back(id);
    }
    if (host.region == Region::kArena) {
      host.region = guest.region;
      host.index = guest.index;
    }
    host.ExtendOver(guest);
    guest.tensors = {};
  }

  void TryView(CallId id) {
    const Call& call = program_.calls[id];
    Storage* host = StorageOf(call.inputs[0]);
    Storage* guest = StorageOf(call.outputs[0]);
    if (host == nullptr || guest == nullptr || !FindNesting(program_, call)) return;
    // An output must outlast the caller's input, so this one is a real copy.
    if (host->region == Region::kInput && guest->region == Region::kOutput) return;
    guest->last_write = -1;
    Merge(*host, *guest, {});
    is_alias_[id] = true;
  }

  bool MayOverwrite(CallId id, const Storage& storage) const {
    const Call& call = program_.calls[id];
    const TensorDef& output = Def(call.outputs[0]);
    if (storage.last_use != id) return false;
    for (int index = 0; index < std::ssize(call.inputs); ++index) {
      if (StorageOf(call.inputs[index]) != &storage) continue;
      const TensorDef& input = Def(call.inputs[index]);
      if (!call.variant->in_place_inputs.Has(index) || input.shape != output.shape ||
          ElementSize(input.dtype) != ElementSize(output.dtype)) {
        return false;
      }
    }
    return true;
  }

  void TryInPlace(CallId id) {
    const Call& call = program_.calls[id];
    if (call.variant->in_place_inputs.empty() || StorageOf(call.outputs[0]) == nullptr) return;
    for (const TensorId input : call.inputs) {
      Storage* host = StorageOf(input);
      if (host != nullptr && MayOverwrite(id, *host)) {
        return Merge(*host, *StorageOf(call.outputs[0]), {});
      }
    }
  }

  void Weigh(const Storage& storage, int sign) {
    if (storage.region != Region::kArena) return;
    profile_.Add(TurnBegin(storage.first_write), TurnEnd(storage.last_use), sign * storage.bytes);
  }

  void BuildProfile() {
    for (const Storage& storage : storages_) {
      if (!storage.tensors.empty()) Weigh(storage, 1);
    }
    for (CallId begin = 0; begin < call_count_; begin = TurnEnd(begin)) {
      int64_t workspace = 0;
      for (CallId call = begin; call < TurnEnd(begin); ++call) {
        workspace =
            std::max(workspace, CallWorkspaceBytes(program_, program_.calls[call], plan_.threads));
      }
      profile_.Add(begin, TurnEnd(begin), workspace);
    }
  }

  // Whether all that shares memory with `part` can move along with it to `place`.
  bool CanMove(TensorId part, const Placement& place) const {
    const Storage& guest = *StorageOf(part);
    if (guest.region != Region::kArena || guest.bytes != TensorBytes(Def(part))) return false;
    if (place.pitch == 0) return true;
    return std::all_of(guest.tensors.begin(), guest.tensors.end(), [&](TensorId id) {
      const int64_t pitch = plan_.placements[id].pitch;
      return dense_uses_[id] == 0 &&
             (pitch != 0 ? pitch == Def(part).shape.back() : Def(id).shape == Def(part).shape);
    });
  }

  // Where each part would go, or nothing if one of them cannot.
  std::vector<Placement> PlaceParts(CallId call, const Nesting& nesting) const {
    const Storage* host = StorageOf(nesting.whole);
    if (host == nullptr) return {};
    std::vector<const Storage*> guests;
    std::vector<Placement> places;
    size_t tensor_count = host->tensors.size();
    for (const Nesting::Part& part : nesting.parts) {
      const Storage* guest = StorageOf(part.tensor);
      if (guest == nullptr || std::count(guests.begin(), guests.end(), guest) > 0) return {};
      tensor_count += guest->tensors.size();
      // From here on the two hold the same bytes, so neither may change while the other is needed.
      const bool clash = (guest->last_write > call && host->last_use > call) ||
                         (host->last_write > call && guest->last_use > call);
      const auto place = PlacePart(program_, nesting, part, plan_.placements[nesting.whole]);
      if (tensor_count > kMostNestedTensors || clash || !place || !CanMove(part.tensor, *place)) {
        return {};
      }
      guests.push_back(guest);
      places.push_back(*place);
    }
    return places;
  }

  // The whole exists from its first part to its last, which can cost more than the copy saves.
  bool WeighIfPeakHolds(const Nesting& nesting) {
    const Storage& host = *StorageOf(nesting.whole);
    Storage merged{{}, host.region, 0, host.bytes, host.first_write, -1, host.last_use};
    for (const Nesting::Part& part : nesting.parts) merged.ExtendOver(*StorageOf(part.tensor));
    const auto weigh_merge = [&](int sign) {
      Weigh(host, -sign);
      for (const Nesting::Part& part : nesting.parts) Weigh(*StorageOf(part.tensor), -sign);
      Weigh(merged, sign);
    };
    const int64_t peak = profile_.peak();
    weigh_merge(1);
    if (profile_.peak() <= peak) return true;
    weigh_merge(-1);
    return false;
  }

  void TryNesting(CallId call) {
    const std::optional<Nesting> nesting = FindNesting(program_, program_.calls[call]);
    if (!nesting) return;
    CountDenseUses(call, -1);
    const std::vector<Placement> places = PlaceParts(call, *nesting);
    if (places.empty() || !WeighIfPeakHolds(*nesting)) return CountDenseUses(call, 1);
    for (size_t part = 0; part < places.size(); ++part) {
      Merge(*StorageOf(nesting->whole), *StorageOf(nesting->parts[part].tensor), places[part]);
    }
    if (!nesting->by_columns) ++dense_uses_[nesting->whole];
    is_alias_[call] = true;
  }

  void WritePlan(std::span<const ChainChoice> chains) {
    std::vector<int32_t> steps_before;
    for (CallId call = 0; call < call_count_; ++call) {
      steps_before.push_back(static_cast<int32_t>(plan_.steps.size()));
      if (!is_alias_[call]) plan_.steps.push_back({call});
    }
    steps_before.push_back(static_cast<int32_t>(plan_.steps.size()));
    for (const ChainChoice& chain : chains) {
      plan_.chains.push_back({steps_before[chain.first], chain.count, chain.strip_rows});
    }
    for (Storage& storage : storages_) {
      if (storage.tensors.empty()) continue;
      if (storage.region == Region::kArena) {
        storage.index = static_cast<int32_t>(plan_.buffers.size());
        plan_.buffers.push_back({Def(storage.tensors[0]).name,
                                 steps_before[TurnBegin(storage.first_write)],
                                 steps_before[TurnEnd(storage.last_use)], storage.bytes});
      }
      for (const TensorId id : storage.tensors) {
        plan_.placements[id].region = storage.region;
        plan_.placements[id].index = storage.index;
      }
    }
  }

  const ProgramDef& program_;
  CallId call_count_;
  std::vector<Lifetime> lifetimes_;
  std::vector<const ChainChoice*> chain_of_;  // By call.
  std::vector<bool> is_alias_;
  std::vector<int> dense_uses_;  // By tensor, like the next two.
  std::vector<Storage> storages_;
  std::vector<Storage*> storage_of_;  // Null for constants, empty tensors and those on a GPU.
  LoadProfile profile_;
  StaticPlan plan_;
};

}  // namespace

StaticPlan AssignStorage(const ProgramDef& program, std::span<const ChainChoice> chains,
                         int threads) {
  return StorageAssigner(program, threads).Assign(chains);
}

}  // namespace lamina
