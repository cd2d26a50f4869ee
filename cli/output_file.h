#pragma once

#include <filesystem>
#include <span>
#include <string>

namespace tilewright::cli {

/// A file that appears whole or not at all. It is written under another name in the same folder, which is removed
/// if the program fails or is interrupted before commit(). Symbolic links are followed, not replaced. What cannot
/// be renamed over (a device, a pipe, "-" for the standard output) is written directly. Failures name the file.
class OutputFile {
 public:
  explicit OutputFile(std::string path);
  OutputFile(const OutputFile&) = delete;
  OutputFile& operator=(const OutputFile&) = delete;
  ~OutputFile();

  void write(std::span<const char> bytes);
  /// Apart from commit(), since some file systems report a full disk only now.
  void close();
  void commit();

 private:
  void open();
  void open_temporary();
  [[noreturn]] void fail(int error_number) const;

  std::string path_;                   // As the user gave it.
  std::filesystem::path destination_;  // With links followed.
  std::string temporary_;              // Empty if writing directly, or once committed.
  int descriptor_ = -1;
};

}  // namespace tilewright::cli
