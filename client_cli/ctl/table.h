#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace gpurun::cli {

// Text in aligned columns under a line of headings.
class Table {
 public:
  enum class Align : uint8_t { kLeft, kRight };

  struct Column {
    std::string heading;
    Align align = Align::kLeft;
  };

  explicit Table(std::vector<Column> columns);

  // One cell for each column. An empty one shows as "-".
  void AddRow(std::vector<std::string> cells);

  std::string ToString() const;

 private:
  std::vector<Column> columns_;
  std::vector<std::vector<std::string>> rows_;
};

}  // namespace gpurun::cli
