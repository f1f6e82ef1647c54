#include "proto/abi/export_tables/context_storage.h"

#include <array>
#include <atomic>
#include <cstdint>

namespace gpurun::abi {
namespace {

// A cell is made on the first put and never freed or given another identity, so readers need no
// lock. That costs a few words for each pair of context and runtime that has ever existed.
struct Cell {
  CUcontext context;
  void* key;
  Cell* next;
  std::atomic<void*> value;
  std::atomic<StorageDestructor> destructor;
  std::atomic<bool> filled;  // Set after the two fields above, and read before them.
};

// All the cells of a context are in one list, newest first.
using CellList = std::atomic<Cell*>;
constinit std::array<CellList, 251> cell_lists{};

CellList& ListOf(CUcontext context) {
  return cell_lists[reinterpret_cast<uintptr_t>(context) % cell_lists.size()];
}

Cell* Find(Cell* cell, CUcontext context, const void* key) {
  while (cell != nullptr && (cell->context != context || cell->key != key)) cell = cell->next;
  return cell;
}

Cell& FindOrAdd(CUcontext context, void* key) {
  CellList& list = ListOf(context);
  while (true) {
    Cell* head = list.load();
    if (Cell* found = Find(head, context, key)) return *found;
    auto* cell = new Cell{context, key, head};
    if (list.compare_exchange_strong(head, cell)) return *cell;
    delete cell;
  }
}

// Null if the current context is meant and there is none.
CUcontext Resolve(CUcontext context) {
  if (context != nullptr && reinterpret_cast<intptr_t>(context) != -1) return context;
  CUcontext current = nullptr;
  return cuCtxGetCurrent(&current) == CUDA_SUCCESS ? current : nullptr;
}

}  // namespace

CUresult PutInContextStorage(CUcontext context, void* key, void* value,
                             StorageDestructor destructor) {
  context = Resolve(context);
  if (context == nullptr) return CUDA_ERROR_INVALID_CONTEXT;
  Cell& cell = FindOrAdd(context, key);
  cell.value = value;
  cell.destructor = destructor;
  cell.filled = true;
  return CUDA_SUCCESS;
}

CUresult RemoveFromContextStorage(CUcontext context, void* key) {
  context = Resolve(context);
  if (context == nullptr) return CUDA_ERROR_INVALID_CONTEXT;
  if (Cell* cell = Find(ListOf(context), context, key)) cell->filled = false;
  return CUDA_SUCCESS;
}

CUresult GetFromContextStorage(void** value, CUcontext context, void* key) {
  context = Resolve(context);
  if (context == nullptr) return CUDA_ERROR_INVALID_CONTEXT;
  const Cell* cell = Find(ListOf(context), context, key);
  if (cell == nullptr || !cell->filled) return CUDA_ERROR_INVALID_HANDLE;
  *value = cell->value;
  return CUDA_SUCCESS;
}

void DestroyContextStorage(CUcontext context) {
  for (Cell* cell = ListOf(context); cell != nullptr; cell = cell->next) {
    if (cell->context != context || !cell->filled.exchange(false)) continue;
    if (StorageDestructor destructor = cell->destructor) {
      destructor(context, cell->key, cell->value);
    }
  }
}

}  // namespace gpurun::abi
