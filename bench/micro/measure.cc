#include "bench/micro/measure.h"

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <exception>
#include <vector>

namespace gpurun::bench {

void Report::AddLatency(std::string_view name, int operations, const std::function<void()>& batch) {
  AddMember(name, std::to_string(MedianSeconds(batch) / operations * 1e6));
}

void Report::AddRate(std::string_view name, double bytes, const std::function<void()>& batch) {
  AddMember(name, std::to_string(bytes / MedianSeconds(batch) / 1e9));
}

void Report::AddText(std::string_view name, std::string_view text) {
  AddMember(name, '"' + std::string(text) + '"');
}

double Report::MedianSeconds(const std::function<void()>& batch) const {
  batch();
  std::vector<double> samples(samples_);
  for (double& seconds : samples) {
    const auto start = std::chrono::steady_clock::now();
    batch();
    seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  }
  std::ranges::sort(samples);
  return samples[samples.size() / 2];
}

void Report::AddMember(std::string_view name, const std::string& value) {
  if (!members_.empty()) members_ += ", ";
  members_ += '"' + std::string(name) + "\": " + value;
}

int Main(int argc, char** argv, void (*measure)(Report&)) {
  const bool quick = argc == 2 && std::string_view(argv[1]) == "--quick";
  if (argc > 1 && !quick) {
    std::fprintf(stderr, "usage: %s [--quick]\n", argv[0]);
    return 2;
  }
  try {
    Report report(quick ? 3 : 11);
    measure(report);
    std::puts(report.Json().c_str());
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s: %s\n", argv[0], error.what());
    return 1;
  }
}

}  // namespace gpurun::bench
