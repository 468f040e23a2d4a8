#include "compiler/memory/assign_storage.h"

#include <algorithm>

#include "compiler/memory/load_profile.h"
#include "program/plan/plan_nesting.h"
#include "program/plan/strips.h"
#include "program/state.h"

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

struct Move {
  Storage* guest = nullptr;
  Placement place;  // Inside its host.
};

// When a concatenation's parts are read again later, as in DenseNet, it can be an alias, or the
// next layer can overwrite it, but not both.
enum class SharedConcat { kOverwrite, kAlias };

class StorageAssigner {
 public:
  StorageAssigner(const ProgramDef& program, int threads, NestingRule rule, SharedConcat preference)
      : program_(program),
        rule_(rule),
        preference_(preference),
        call_count_(static_cast<CallId>(program.calls.size())),
        lifetimes_(TensorLifetimes(program)),
        stored_in_(StoredInInputs(program)),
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
        if (!IsStore(call)) TryView(call);
      } else if (chain_of_[call] == nullptr) {
        TryInPlace(call);
      }
    }
    BuildProfile();
    for (CallId call = 0; call < call_count_; ++call) {
      if (!program_.calls[call].def->is_view && chain_of_[call] == nullptr) TryNesting(call);
    }
    for (CallId call = 0; call < call_count_; ++call) {
      if (IsStore(call)) TryUpdateInPlace(call);
    }
    WritePlan(chains);
    return std::move(plan_);
  }

  bool met_shared_concat() const { return met_shared_concat_; }
  int64_t peak_bytes() const { return profile_.peak(); }

 private:
  const TensorDef& Def(TensorId id) const { return program_.tensors[id]; }
  Storage* StorageOf(TensorId id) const { return id == kNoTensor ? nullptr : storage_of_[id]; }

  bool IsStore(CallId call) const { return stored_in_[program_.calls[call].outputs[0]] >= 0; }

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
      storages_[id].region = stored_in_[id] >= 0 ? Region::kInput : Region::kOutput;
      storages_[id].index = stored_in_[id] >= 0 ? stored_in_[id] : index;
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
    return storage.last_use == id && ReadsInPlace(id, storage);
  }

  bool ReadsInPlace(CallId id, const Storage& storage) const {
    const Call& call = program_.calls[id];
    const TensorDef& output = Def(call.outputs[0]);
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

  bool IsSharedConcat(TensorId id, CallId reader) const {
    const Call& producer = program_.calls[lifetimes_[id].producer];
    return producer.op == "Concat" &&
           std::any_of(producer.inputs.begin(), producer.inputs.end(),
                       [&](TensorId part) { return lifetimes_[part].last_use > reader; });
  }

  void TryInPlace(CallId id) {
    const Call& call = program_.calls[id];
    if (call.variant->in_place_inputs.empty() || StorageOf(call.outputs[0]) == nullptr) return;
    for (const TensorId input : call.inputs) {
      Storage* host = StorageOf(input);
      if (host == nullptr || !MayOverwrite(id, *host)) continue;
      if (IsSharedConcat(input, id)) {
        met_shared_concat_ = true;
        if (preference_ == SharedConcat::kAlias) continue;
      }
      return Merge(*host, *StorageOf(call.outputs[0]), {});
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

  // Whether `parts`, neighbours that share a storage, fill it and lie in it as they will in the
  // whole; and whether everything else in it can move along with them to `place`.
  bool CanMove(std::span<const Nesting::Part> parts, const Placement& place) const {
    const Storage& guest = *StorageOf(parts[0].tensor);
    int64_t bytes = 0;
    int64_t width = 0;
    for (const Nesting::Part& part : parts) {
      const Placement& now = plan_.placements[part.tensor];
      if (now.offset_bytes != part.offset_bytes - parts[0].offset_bytes) return false;
      if (place.pitch == 0 && now.pitch != 0) return false;
      bytes += TensorBytes(Def(part.tensor));
      if (place.pitch != 0) width += Def(part.tensor).shape.back();
    }
    if (guest.region != Region::kArena || guest.bytes != bytes) return false;
    if (place.pitch == 0) return true;
    return std::all_of(guest.tensors.begin(), guest.tensors.end(), [&](TensorId id) {
      const int64_t pitch = plan_.placements[id].pitch;
      return dense_uses_[id] == 0 &&
             (pitch != 0 ? pitch == width
                         : TensorBytes(Def(id)) == bytes && Def(id).shape.back() == width);
    });
  }

  // Where the parts' storages would go, or nothing if one of them cannot.
  std::vector<Move> PlaceParts(CallId call, const Nesting& nesting) const {
    const Storage* host = StorageOf(nesting.whole);
    if (host == nullptr) return {};
    std::vector<Move> moves;
    size_t tensor_count = host->tensors.size();
    for (auto first = nesting.parts.begin(), end = first; first != nesting.parts.end();
         first = end) {
      Storage* guest = StorageOf(first->tensor);
      while (end != nesting.parts.end() && StorageOf(end->tensor) == guest) ++end;
      const auto moves_guest = [&](const Move& move) { return move.guest == guest; };
      if (guest == nullptr || std::any_of(moves.begin(), moves.end(), moves_guest)) return {};
      tensor_count += guest->tensors.size();
      // From here on the two hold the same bytes, so neither may change while the other is needed.
      const bool clash = (guest->last_write > call && host->last_use > call) ||
                         (host->last_write > call && guest->last_use > call);
      const auto place = PlacePart(program_, nesting, *first, plan_.placements[nesting.whole]);
      if (tensor_count > kMostNestedTensors || clash || !place || !CanMove({first, end}, *place)) {
        return {};
      }
      moves.push_back({guest, *place});
    }
    return moves;
  }

  // The whole exists from its first part to its last, which can cost more than the copy saves.
  bool WeighIfWanted(const Storage& host, const std::vector<Move>& moves) {
    Storage merged{{}, host.region, 0, host.bytes, host.first_write, -1, host.last_use};
    for (const Move& move : moves) merged.ExtendOver(*move.guest);
    const auto weigh_merge = [&](int sign) {
      Weigh(host, -sign);
      for (const Move& move : moves) Weigh(*move.guest, -sign);
      Weigh(merged, sign);
    };
    const int64_t peak = profile_.peak();
    weigh_merge(1);
    if (profile_.peak() <= peak || rule_ == NestingRule::kAlways) return true;
    weigh_merge(-1);
    return false;
  }

  void TryNesting(CallId call) {
    const std::optional<Nesting> nesting = FindNesting(program_, program_.calls[call]);
    if (!nesting || rule_ == NestingRule::kNever) return;
    CountDenseUses(call, -1);
    Storage* host = StorageOf(nesting->whole);
    const std::vector<Move> moves = PlaceParts(call, *nesting);
    if (moves.empty() || !WeighIfWanted(*host, moves)) return CountDenseUses(call, 1);
    for (const Move& move : moves) Merge(*host, *move.guest, move.place);
    if (!nesting->by_columns) ++dense_uses_[nesting->whole];
    is_alias_[call] = true;
  }

  // Whether `value` can be computed in `state`'s memory: after the old value's last use, or by a
  // kernel that works in place.
  bool MayReplace(const Storage& state, const Storage& value) const {
    CallId last_read = -1;
    for (const TensorId id : state.tensors)
      last_read = std::max(last_read, lifetimes_[id].last_use);
    const CallId writer = value.first_write;
    if (last_read < TurnBegin(writer)) return true;
    const Call& call = program_.calls[writer];
    const auto fills = [&](TensorId id) {
      return TensorBytes(Def(id)) == state.bytes && plan_.placements[id].pitch == 0;
    };
    const auto is_part = [&](TensorId id) { return StorageOf(id) == &state && !fills(id); };
    return last_read == writer && chain_of_[writer] == nullptr && call.outputs.size() == 1 &&
           fills(call.outputs[0]) &&
           std::none_of(call.inputs.begin(), call.inputs.end(), is_part) &&
           ReadsInPlace(writer, state);
  }

  void TryUpdateInPlace(CallId id) {
    const Call& store = program_.calls[id];
    const TensorId stored = store.outputs[0];
    const Storage* state = StorageOf(program_.inputs[stored_in_[stored]].tensor);
    Storage* value = StorageOf(store.inputs[0]);
    if (value == nullptr || value->region != Region::kArena || value->bytes != state->bytes) return;
    const auto has_its_type = [&](TensorId part) { return Def(part).dtype == Def(stored).dtype; };
    if (!std::all_of(value->tensors.begin(), value->tensors.end(), has_its_type) ||
        !MayReplace(*state, *value)) {
      return;
    }
    Weigh(*value, -1);
    Merge(*StorageOf(stored), *value, {});
    is_alias_[id] = true;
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
  NestingRule rule_;
  SharedConcat preference_;
  bool met_shared_concat_ = false;
  CallId call_count_;
  std::vector<Lifetime> lifetimes_;
  std::vector<int32_t> stored_in_;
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
                         int threads, NestingRule rule) {
  StorageAssigner overwriting(program, threads, rule, SharedConcat::kOverwrite);
  StaticPlan plan = overwriting.Assign(chains);
  if (!overwriting.met_shared_concat()) return plan;
  StorageAssigner aliasing(program, threads, rule, SharedConcat::kAlias);
  StaticPlan other = aliasing.Assign(chains);
  const bool better = std::pair(aliasing.peak_bytes(), other.steps.size()) <
                      std::pair(overwriting.peak_bytes(), plan.steps.size());
  return better || rule == NestingRule::kAlways ? other : plan;
}

}  // namespace lamina
