#include "server/softgpu/device/machine.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <algorithm>
#include <new>
#include <utility>

namespace gpurun::softgpu {
namespace {

constexpr uint64_t kMagic = 0x0075'7067'7466'6F73;  // "softgpu"
constexpr uint32_t kFormatVersion = 1;

// Byte N of the file is locked by the process in entry N. Entry 0 is not used: its byte guards
// joining and taking memory.
constexpr int kEntries = 256;
constexpr int kGuardByte = 0;

// Locks belong to the open file, not the process, so CUDA and NVML can share a process.
struct flock ByteLock(int byte, short type) {
  return {.l_type = type, .l_whence = SEEK_SET, .l_start = byte, .l_len = 1};
}

class Guard {
 public:
  explicit Guard(int fd) : fd_(fd) { Set(F_WRLCK); }
  Guard(const Guard&) = delete;
  Guard& operator=(const Guard&) = delete;
  ~Guard() { Set(F_UNLCK); }

 private:
  void Set(short type) const {
    struct flock lock = ByteLock(kGuardByte, type);
    while (fcntl(fd_, F_OFD_SETLKW, &lock) != 0 && errno == EINTR) {
    }
  }

  const int fd_;
};

}  // namespace

struct Machine::File {
  struct Entry {
    std::atomic<pid_t> pid;
    std::atomic<int> contexts[kMaxDevices];
    std::atomic<uint64_t> bytes[kMaxDevices];
  };

  uint64_t magic = kMagic;
  uint32_t version = kFormatVersion;
  int count = 0;
  uint64_t memory = 0;
  Time epoch;
  EngineState engines[kMaxDevices];
  Entry entries[kEntries];
};

Result<std::unique_ptr<Machine>> Machine::Open(const Config& config) {
  const std::string what = "cannot use the state file " + config.state_path;
  UniqueFd fd(config.state_path.empty()
                  ? memfd_create("softgpu", MFD_CLOEXEC)
                  : open(config.state_path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600));
  if (!fd) return SystemError(what);

  const Guard guard(fd.get());
  struct stat status = {};
  if (fstat(fd.get(), &status) != 0) return SystemError(what);
  if (status.st_size == 0) {
    const auto fresh = std::make_unique<File>();
    if (write(fd.get(), fresh.get(), sizeof(File)) != sizeof(File)) return SystemError(what);
  } else {
    const auto found = std::make_unique<File>();
    if (read(fd.get(), found.get(), sizeof(File)) != sizeof(File) || found->magic != kMagic ||
        found->version != kFormatVersion) {
      return Error{what + ": it was not written by this version of softgpu"};
    }
  }
  void* file = mmap(nullptr, sizeof(File), PROT_READ | PROT_WRITE, MAP_SHARED, fd.get(), 0);
  if (file == MAP_FAILED) return SystemError(what);
  return std::unique_ptr<Machine>(new Machine(config, std::move(fd), static_cast<File*>(file)));
}

Machine::Machine(Config config, UniqueFd fd, File* file)
    : config_(std::move(config)), fd_(std::move(fd)), file_(file) {}

Machine::~Machine() { munmap(file_, sizeof(File)); }

bool Machine::IsAlive(int entry) const {
  if (file_->entries[entry].pid == 0) return false;
  if (entry == own_entry_) return true;
  struct flock lock = ByteLock(entry, F_WRLCK);
  return fcntl(fd_.get(), F_OFD_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;
}

Result<> Machine::Join() {
  const Guard guard(fd_.get());
  bool alone = true;
  for (int entry = 1; entry < kEntries; ++entry) {
    if (IsAlive(entry)) {
      alone = false;
    } else {
      new (&file_->entries[entry]) File::Entry();
    }
  }
  if (alone) {
    // The file may date from before a reboot, or from other settings.
    file_->count = config_.count;
    file_->memory = config_.memory;
    file_->epoch = Clock::now();
    for (EngineState& engine : file_->engines) new (&engine) EngineState();
  } else if (file_->count != config_.count || file_->memory != config_.memory) {
    return Error{"the state file " + config_.state_path + " is in use with count=" +
                 std::to_string(file_->count) + ",memory=" + FormatSize(file_->memory)};
  }
  for (int entry = 1; entry < kEntries; ++entry) {
    struct flock lock = ByteLock(entry, F_WRLCK);
    if (fcntl(fd_.get(), F_OFD_SETLK, &lock) != 0) continue;
    own_entry_ = entry;
    file_->entries[entry].pid = getpid();
    return {};
  }
  return Error{"at most " + std::to_string(kEntries - 1) + " processes can share the devices"};
}

std::vector<ProcessUse> Machine::Processes(int device) const {
  std::vector<ProcessUse> processes;
  for (int index = 1; index < kEntries; ++index) {
    const File::Entry& entry = file_->entries[index];
    if ((entry.contexts[device] != 0 || entry.bytes[device] != 0) && IsAlive(index)) {
      processes.push_back({entry.pid, entry.bytes[device]});
    }
  }
  return processes;
}

uint64_t Machine::UsedMemory(int device) const {
  uint64_t bytes = 0;
  for (const ProcessUse& process : Processes(device)) bytes += process.bytes;
  return std::min(bytes, config_.memory);
}

unsigned Machine::Utilization(int device) const {
  const int64_t period = (Clock::now() - file_->epoch) / EngineState::kSamplePeriod - 1;
  return 100 * file_->engines[device].BusyIn(period) / EngineState::kSamplePeriod;
}

bool Machine::TakeMemory(int device, uint64_t bytes) {
  const Guard guard(fd_.get());
  if (bytes > config_.memory - UsedMemory(device)) return false;
  file_->entries[own_entry_].bytes[device] += bytes;
  return true;
}

void Machine::ReturnMemory(int device, uint64_t bytes) {
  file_->entries[own_entry_].bytes[device] -= bytes;
}

void Machine::AddContexts(int device, int count) {
  file_->entries[own_entry_].contexts[device] += count;
}

Engine Machine::MakeEngine(int device) {
  return {file_->engines[device], file_->epoch, static_cast<uint8_t>(own_entry_),
          config_.switch_time};
}

}  // namespace gpurun::softgpu
