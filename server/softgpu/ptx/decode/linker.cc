#include "server/softgpu/ptx/decode/linker.h"

#include <algorithm>
#include <memory>

#include "server/softgpu/ptx/decode/function_builder.h"
#include "server/softgpu/ptx/isa/opcodes.h"
#include "server/softgpu/ptx/syntax/parser.h"

namespace gpurun::ptx {
namespace {

constexpr uint64_t kMaxPlacedBytes = 1 << 24;

// A compiler spills what does not fit, so any block size that the kernel allows can be launched.
uint32_t EstimateRegisters(const Function& function, uint32_t live_rows) {
  constexpr uint64_t kRegistersPerBlock = 65536;
  constexpr uint64_t kMaxPerThread = 255;
  constexpr uint64_t kMinPerThread = 16;
  const Dim3 block = function.required_block.value_or(function.max_block.value_or(Dim3{1024}));
  const uint64_t threads = RoundUp(std::clamp<uint64_t>(block.volume(), 1, 1024), 4 * kLanes);
  return std::min({std::max<uint64_t>(live_rows, kMinPerThread),
                   kRegistersPerBlock / threads / 8 * 8, kMaxPerThread,
                   uint64_t{function.max_registers.value_or(kMaxPerThread)}});
}

}  // namespace

uint32_t Place(const Declaration& variable, uint32_t& used) {
  const uint64_t address = RoundUp(used, variable.alignment);
  if (address + variable.size() > kMaxPlacedBytes) {
    throw BadPtx("there is no room for " + std::string(variable.name));
  }
  used = address + variable.size();
  return address;
}

Kernel Linker::Link(const FunctionText& entry) && {
  const Function function = ParseFunction(entry.definition);
  std::vector<FlowGraph> graphs;
  graphs.push_back(DecodeRoutine(RequireRoutine(entry), function));
  while (graphs.size() < functions_.size()) {
    const uint32_t index = graphs.size();
    graphs.push_back(DecodeRoutine(index, ParseFunction(functions_[index]->definition)));
  }
  if (!program_.call_sites.empty()) {
    program_.frame_address = SpecialValue(Special::kFrameAddress).id;
  }
  program_.dynamic_shared_address = RoundUp(shared_bytes_, dynamic_shared_alignment_);

  // Callees come first, so that lanes in a call run before those that wait for them after it.
  for (size_t i = graphs.size(); i-- > 0;) {
    Routine& routine = program_.routines[i];
    OrderBlocks(graphs[i]);
    routine.registers = AllocateRegisters(graphs[i], program_.register_rows);
    program_.register_rows += routine.registers.rows();
    routine.entry = program_.code.size();
    Assemble(graphs[i], program_);
  }

  const Routine& routine = program_.routines.front();
  Kernel kernel{.name = std::string(entry.name),
                .shared_bytes = shared_bytes_,
                .local_bytes = routine.frame_bytes,
                .registers = EstimateRegisters(function, routine.registers.rows()),
                .required_block = function.required_block};
  for (const FrameField& parameter : routine.parameters) {
    kernel.parameters.push_back({parameter.offset, parameter.size});
    kernel.parameter_bytes = parameter.offset + parameter.size;
  }
  if (function.max_block) kernel.max_threads = function.max_block->volume();
  kernel.program = std::make_shared<Program>(std::move(program_));
  return kernel;
}

FlowGraph Linker::DecodeRoutine(uint32_t index, const Function& function) {
  FunctionBuilder builder(*this, function, index);
  for (const Statement& statement : function.statements) DecodeStatement(builder, statement);
  // A thread that runs off the end returns.
  DecodeStatement(builder, {.text = "}", .opcode = "ret"});
  program_.routines[index] = builder.Describe();
  program_.routines[index].address = outline_.AddressOf(*functions_[index]);
  return std::move(builder).TakeGraph();
}

Value Linker::Constant(uint64_t bits, bool wide) {
  if (!wide) bits &= UINT32_MAX;
  std::vector<Row>& rows = program_.constants;
  if (rows.size() + 2 > kMaxRows) throw BadPtx("too many different constants");
  const auto [entry, is_new] = constants_.try_emplace({bits, wide}, ConstantSlot(rows.size()));
  if (is_new && wide) {
    rows.resize(rows.size() + 2);
    std::fill_n(reinterpret_cast<uint64_t*>(&rows[rows.size() - 2]), kLanes, bits);
  } else if (is_new) {
    std::fill_n(reinterpret_cast<uint32_t*>(&rows.emplace_back()), kLanes, bits);
  }
  return {Value::Kind::kFixed, wide, entry->second};
}

Value Linker::SpecialValue(Special which) {
  const bool wide = which == Special::kDataAddress;
  const auto found = std::ranges::find(program_.specials, which, &SpecialRegister::which);
  if (found != program_.specials.end()) return {Value::Kind::kFixed, wide, found->slot};
  const Slot slot = RegisterSlot(program_.register_rows);
  program_.register_rows += wide ? 2 : 1;
  program_.specials.push_back({which, slot});
  return {Value::Kind::kFixed, wide, slot};
}

// The address of an external array is relative to Special::kDynamicSharedAddress.
uint32_t Linker::SharedAddress(const Declaration& variable) {
  if (variable.external) {
    dynamic_shared_alignment_ = std::max(dynamic_shared_alignment_, variable.alignment);
    return 0;
  }
  const char* key = variable.name.data();
  if (!shared_addresses_.contains(key))
    shared_addresses_.emplace(key, Place(variable, shared_bytes_));
  return shared_addresses_[key];
}

uint32_t Linker::RequireRoutine(const FunctionText& function) {
  const uint32_t index = std::ranges::find(functions_, &function) - functions_.begin();
  if (index == functions_.size()) {
    functions_.push_back(&function);
    program_.routines.emplace_back();
  }
  return index;
}

void Linker::RequireAllRoutines() {
  for (const FunctionText& function : outline_.functions) {
    if (!function.is_kernel && !function.definition.empty()) RequireRoutine(function);
  }
}

uint32_t Linker::AddCallSite(CallSite site) {
  program_.call_sites.push_back(std::move(site));
  return program_.call_sites.size() - 1;
}

uint32_t Linker::AddProblem(std::string problem) {
  program_.problems.push_back(std::move(problem));
  return program_.problems.size() - 1;
}

}  // namespace gpurun::ptx
