// Runs a saved program for the Python tests, in a process without PyTorch:
//   run_saved MODEL FOLDER [CALLS]
// FOLDER/argument-K holds a rank, the sizes and the row-major elements, and FOLDER/result-K gets a rank, the sizes, the
// strides and the memory. With CALLS it also prints the median seconds of that many.

#include <axfuse/axfuse.h>

#include <algorithm>
#include <chrono>
#include <fstream>
#include <iostream>

namespace {

std::vector<int64_t> words_in(const std::filesystem::path& path) {
  const auto bytes = static_cast<std::streamsize>(std::filesystem::file_size(path));
  std::vector<int64_t> words(bytes / 8 + 1);
  std::ifstream(path, std::ios::binary).read(reinterpret_cast<char*>(words.data()), bytes);
  return words;
}

void write(const DLTensor& tensor, const std::filesystem::path& path) {
  std::vector<int64_t> header = {tensor.ndim};
  header.insert(header.end(), tensor.shape, tensor.shape + tensor.ndim);
  header.insert(header.end(), tensor.strides, tensor.strides + tensor.ndim);
  int64_t span = 1;
  for (int k = 0; k < tensor.ndim && span > 0; ++k)
    span = tensor.shape[k] == 0 ? 0 : span + (tensor.shape[k] - 1) * tensor.strides[k];
  std::ofstream(path, std::ios::binary)
      .write(reinterpret_cast<const char*>(header.data()), std::ssize(header) * 8)
      .write(static_cast<const char*>(tensor.data), span * tensor.dtype.bits / 8);
}

}  // namespace

int main(int count, char** words) try {
  const axfuse::Model model = axfuse::Model::load(words[1]);
  const std::filesystem::path folder = words[2];
  std::vector<std::vector<int64_t>> files;
  std::vector<DLTensor> arguments;
  for (const axfuse::Parameter& parameter : model.parameters()) {
    int64_t* file = files.emplace_back(words_in(folder / ("argument-" + std::to_string(arguments.size())))).data();
    arguments.push_back(
        {file + 1 + *file, {kDLCPU, 0}, static_cast<int>(*file), parameter.dtype, file + 1, nullptr, 0});
  }
  const std::vector<axfuse::Result> results = model.run(arguments);
  for (size_t k = 0; k < results.size(); ++k) write(results[k]->dl_tensor, folder / ("result-" + std::to_string(k)));

  if (count <= 3) return 0;
  std::vector<double> seconds(std::stoi(words[3]));
  for (double& taken : seconds) {
    const auto start = std::chrono::steady_clock::now();
    std::ignore = model.run(arguments);
    taken = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  }
  std::ranges::sort(seconds);
  std::cout << seconds.at(seconds.size() / 2) << "\n";
} catch (const std::exception& error) {
  std::cerr << error.what() << "\n";
  return 1;
}
