// Linear scan over live intervals. Lanes of a row are independent, so what is dead for a thread
// may be overwritten whatever the rest of its warp is doing.
#include <algorithm>
#include <array>
#include <functional>
#include <queue>
#include <utility>

#include "server/softgpu/ptx/decode/flow_graph.h"
#include "server/softgpu/ptx/syntax/lexer.h"

namespace gpurun::ptx {
namespace {

struct Lifetime {
  void Cover(uint32_t position) {
    first = std::min(first, position);
    last = std::max(last, position);
  }
  bool used() const { return first <= last; }

  uint32_t first = UINT32_MAX;
  uint32_t last = 0;
  bool wide = false;
  std::vector<uint32_t> writers;  // Blocks that overwrite the register in every lane.
  std::vector<uint32_t> readers;  // Blocks that read it before they do so.
  uint32_t index = 0;             // Among the registers of its width.
};

// Covers every mention of each register. Returns the position at which each block starts.
std::vector<uint32_t> CoverMentions(const FlowGraph& graph, std::vector<Lifetime>& lifetimes) {
  std::vector<uint32_t> starts;
  uint32_t position = 0;
  for (uint32_t block = 0; block < graph.blocks.size(); ++block) {
    const auto noted = [block](const std::vector<uint32_t>& blocks) {
      return !blocks.empty() && blocks.back() == block;
    };
    const auto mention = [&](const Value& value, std::vector<uint32_t> Lifetime::*role) {
      if (!value.is_virtual()) return;
      Lifetime& lifetime = lifetimes[value.id];
      lifetime.wide = value.wide;
      lifetime.Cover(position);
      if (role == nullptr || value.kind == Value::Kind::kTemporary) return;
      if (!noted(lifetime.writers) && !noted(lifetime.*role)) (lifetime.*role).push_back(block);
    };
    starts.push_back(position++);
    for (const Step& step : graph.blocks[block].steps) {
      if (step.guard) mention(*step.guard, &Lifetime::readers);
      for (size_t i = step.outputs; i < step.operands.size(); ++i) {
        mention(step.operands[i], &Lifetime::readers);
      }
      for (size_t i = 0; i < step.outputs; ++i) {
        mention(step.operands[i], step.guard ? nullptr : &Lifetime::writers);
      }
      ++position;
    }
  }
  starts.push_back(position);
  return starts;
}

// Covers every path from a reader back to a writer.
void CoverPaths(const FlowGraph& graph, const std::vector<uint32_t>& starts,
                std::vector<Lifetime>& lifetimes) {
  const std::vector<std::vector<uint32_t>> predecessors = graph.Predecessors();
  std::vector<const Lifetime*> stops_at(graph.blocks.size());
  for (Lifetime& lifetime : lifetimes) {
    for (uint32_t block : lifetime.writers) stops_at[block] = &lifetime;
    std::vector<uint32_t> pending = std::move(lifetime.readers);
    while (!pending.empty()) {
      const uint32_t block = pending.back();
      pending.pop_back();
      lifetime.Cover(starts[block]);
      for (uint32_t predecessor : predecessors[block]) {
        lifetime.Cover(starts[predecessor + 1] - 1);
        if (std::exchange(stops_at[predecessor], &lifetime) != &lifetime) {
          pending.push_back(predecessor);
        }
      }
    }
  }
}

// Gives each register of one width an index, and returns how many indices that took.
uint32_t AssignIndices(std::vector<Lifetime>& lifetimes, bool wide) {
  std::vector<Lifetime*> order;
  for (Lifetime& lifetime : lifetimes) {
    if (lifetime.used() && lifetime.wide == wide) order.push_back(&lifetime);
  }
  std::ranges::stable_sort(order, {}, &Lifetime::first);

  using Lease = std::pair<uint32_t, uint32_t>;  // The last position, and the index.
  std::priority_queue<Lease, std::vector<Lease>, std::greater<>> leases;
  std::vector<uint32_t> free;
  uint32_t count = 0;
  for (Lifetime* lifetime : order) {
    for (; !leases.empty() && leases.top().first < lifetime->first; leases.pop()) {
      free.push_back(leases.top().second);
    }
    if (free.empty()) free.push_back(count++);
    lifetime->index = free.back();
    free.pop_back();
    leases.emplace(lifetime->last, lifetime->index);
  }
  return count;
}

}  // namespace

RegisterRange AllocateRegisters(FlowGraph& graph, uint32_t first_row) {
  std::vector<Lifetime> lifetimes(graph.virtual_registers);
  CoverPaths(graph, CoverMentions(graph, lifetimes), lifetimes);
  const RegisterRange range{first_row, AssignIndices(lifetimes, /*wide=*/false),
                            AssignIndices(lifetimes, /*wide=*/true)};
  if (first_row + range.rows() > kMaxRows) throw BadPtx("too many registers are live at once");

  const auto slot_of = [&](const Value& value) -> Slot {
    if (!value.is_virtual()) return value.id;
    const uint32_t index = lifetimes[value.id].index;
    return RegisterSlot(first_row + (value.wide ? range.narrow + 2 * index : index));
  };
  for (BasicBlock& block : graph.blocks) {
    for (Step& step : block.steps) {
      std::ranges::transform(step.operands, step.instruction.operands.begin(), slot_of);
      if (step.guard) step.instruction.guard = slot_of(*step.guard);
    }
  }
  return range;
}

}  // namespace gpurun::ptx
